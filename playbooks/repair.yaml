# What must happen before any node joins: half-done work is finished or cleared away, and dead members go.
steps:
  - {id: host/tidy, hosts: all, action: tidy-host}
  - {id: cluster/adopt, hosts: coordinator, action: adopt-cluster, needs: [host/mark]}
  - {id: node/adopt, hosts: nodes, action: adopt-node, needs: [host/mark], needsAll: [cluster/adopt]}

  # Before any join, which could be given the pod range of a node that has lost its Node.
  - {id: node/register, hosts: coordinator, action: register-nodes, neededByAll: [control-plane/join, worker/join]}
  - {id: control-plane/finish, hosts: controlPlane, action: finish-node, needs: [host/mark], needsAll: [node/register]}
  - {id: lb/redirect-member, hosts: members, action: redirect-to-self, needs: [control-plane/finish]}
  - {id: lb/restore, hosts: members, action: balancer-add, needs: [control-plane/finish, lb/redirect-member], needsAll: [lb/configure]}
  - {id: worker/finish, hosts: workers, action: finish-node, needs: [host/mark], needsAll: [lb/restore, node/register]}

  # The first three are for a node that still works, such as one whose host goes on under another name.
  - {id: stale/withdraw, hosts: stale, action: balancer-disable, chain: stale, needsAll: [lb/restore]}
  - {id: stale/evict, hosts: stale, action: evict-stale-pods, chain: stale, needs: [stale/withdraw]}
  - {id: stale/stop, hosts: stale, action: stop-api-server, chain: stale, needs: [stale/evict]}
  # While etcd lists the member, its old address is known.
  - {id: lb/remove, hosts: stale, action: balancer-remove, chain: stale, needs: [stale/stop]}
  # control-plane/finish passes on the marks of control-plane hosts alone. With host/mark, each worker would wait for all.
  - {id: etcd/remove, hosts: stale, action: etcd-remove, chain: stale, lock: etcd-membership, needs: [lb/remove, control-plane/finish]}
  - {id: etcd/move-snapshot, hosts: coordinator, action: move-snapshot, needs: [host/mark]}
  - {id: host/reset, hosts: stale, action: reset-host, needs: [host/prepare, lb/drain], needsAll: [etcd/remove, etcd/move-snapshot]}
  - {id: node/forget, hosts: stale, action: delete-node, needs: [host/reset]}
