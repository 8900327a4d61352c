# What an inventory may switch on: encryption, the audit log, a pod network from upstream, and add-ons.
steps:
  - {id: encryption/key, hosts: coordinator, action: create-encryption-key, needs: [host/mark]}
  - {id: encryption/distribute, hosts: controlPlane, action: copy-encryption-key, needs: [host/mark], needsAll: [encryption/key],
     neededBy: [control-plane/init, control-plane/join, control-plane/finish], neededByAll: [nodes/ready, host/reset]}
  - {id: encryption/secrets, hosts: coordinator, action: rewrite-secrets, needs: [nodes/ready, settings/upload], neededBy: [cluster/verify]}
  - {id: leave/key, hosts: leaving, action: remove-encryption-key, needs: [leave/etcd], neededBy: [leave/reset]}

  - {id: audit/policy, hosts: controlPlane, action: write-audit-policy, needs: [host/mark],
     neededBy: [control-plane/init, control-plane/join, control-plane/finish], neededByAll: [nodes/ready]}

  - {id: network/install, hosts: coordinator, action: install-release, needs: [host/prepare], needsAll: [lb/ready, lb/restore],
     afterAll: [host/images], neededBy: [nodes/ready]}
  # One step for each add-on, each after the one before it.
  - {id: addon/NAME, hosts: coordinator, action: install-release, needs: [nodes/ready, encryption/secrets],
     needsAll: [leave/routes, worker/uncordon], neededBy: [cluster/verify]}
