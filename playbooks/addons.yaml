# With a pod network from upstream, or add-ons.
steps:
  - {id: network/install, hosts: coordinator, action: install-release, needs: [host/prepare], needsAll: [lb/ready, lb/restore],
     afterAll: [host/images], neededBy: [nodes/ready]}
  # One step for each add-on, each after the one before it.
  - {id: addon/NAME, hosts: coordinator, action: install-release, needs: [nodes/ready, encryption/secrets],
     needsAll: [leave/routes, worker/uncordon], neededBy: [cluster/verify]}
