# Upgrades, changed settings and certificate renewals: the control plane one node at a time, then the workers in batches.
steps:
  - {id: etcd/snapshot, hosts: coordinator, action: snapshot-before-upgrade, needsAll: [nodes/ready, leave/ranges]}
  - {id: etcd/prune-snapshots, hosts: nodes, action: prune-snapshots, needsAll: [etcd/snapshot]}
  - {id: control-plane/evict, hosts: controlPlane, action: evict-pods, chain: control-plane, needsAll: [etcd/prune-snapshots]}
  - {id: lb/withdraw, hosts: controlPlane, action: balancer-disable, chain: control-plane, needs: [control-plane/evict]}
  - {id: control-plane/update, hosts: controlPlane, action: update-control-plane, chain: control-plane, needs: [lb/withdraw]}
  - {id: control-plane/roll-back, hosts: controlPlane, action: roll-back-control-plane, chain: control-plane, when: onFailure,
     needs: [control-plane/update]}
  - {id: control-plane/kubelet, hosts: controlPlane, action: update-kubelet, chain: control-plane, needs: [control-plane/update]}
  - {id: lb/return, hosts: controlPlane, action: balancer-return, chain: control-plane, when: always,
     needs: [control-plane/roll-back, control-plane/kubelet]}
  - {id: control-plane/uncordon, hosts: controlPlane, action: uncordon-node, chain: control-plane, needs: [lb/return]}

  - {id: settings/upload, hosts: coordinator, action: upload-settings, needsAll: [control-plane/kubelet, control-plane/uncordon]}

  - {id: worker/evict, hosts: workers, action: evict-pods, chain: workers, needsAll: [settings/upload]}
  - {id: worker/kubelet, hosts: workers, action: update-kubelet, chain: workers, needs: [worker/evict]}
  - {id: worker/uncordon, hosts: workers, action: uncordon-node, chain: workers, needs: [worker/kubelet]}
