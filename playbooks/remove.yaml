# Nodes marked `state: absent` that still work. They leave after their successors have joined.
steps:
  # Its successor is prepared by then, so the endpoint is not left waiting for an installation.
  - {id: leave/retire, hosts: formerBalancers, action: balancer-uninstall, needsAll: [host/prepare], neededByAll: [lb/configure]}
  # The same for a node that stays, and that the balancer's `hosts` no longer lists.
  - {id: lb/retire, hosts: nodes, action: balancer-uninstall, needsAll: [host/prepare], neededByAll: [lb/configure]}
  - {id: leave/withdraw, hosts: leaving, action: balancer-disable, chain: leave, needsAll: [nodes/ready]}
  - {id: leave/evict, hosts: leaving, action: evict-pods, chain: leave, needs: [leave/withdraw]}
  - {id: leave/stop, hosts: leaving, action: stop-api-server, chain: leave, needs: [leave/evict]}
  - {id: leave/balancer, hosts: leaving, action: balancer-remove, chain: leave, needs: [leave/stop]}
  - {id: leave/etcd, hosts: leaving, action: etcd-remove, chain: leave, lock: etcd-membership, needs: [leave/balancer]}
  # A kubelet that is still running would register its Node again.
  - {id: leave/reset, hosts: leaving, action: reset-host, lock: wipes, needs: [leave/etcd], needsAll: [etcd/move-snapshot]}
  - {id: leave/forget, hosts: leaving, action: delete-node, needs: [leave/reset]}

  - {id: leave/ranges, hosts: coordinator, action: recollect-ranges, needs: [nodes/ready], needsAll: [leave/forget]}
  - {id: leave/routes, hosts: nodes, action: prune-routes, needsAll: [leave/ranges]}
