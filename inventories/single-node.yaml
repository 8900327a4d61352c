# One machine. With no workers, the control-plane node takes workloads.
apiVersion: keelson/v1
name: dev
kubernetes: 1.36.5
# The node itself. If more control-plane nodes may follow, use a DNS name that can move to a balancer.
endpoint: 192.0.2.11

network:
  cni: bridge

controlPlane:
  - {name: node1, host: 192.0.2.11}
