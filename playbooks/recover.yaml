# For a cluster with no quorum or no API server. The nodes start together, because none is healthy alone.
steps:
  - {id: host/mark, hosts: controlPlane, action: mark-host}
  - {id: control-plane/revive, hosts: controlPlane, action: recover-control-plane, needs: [host/mark]}
