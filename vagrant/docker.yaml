# The Vagrantfile's machines on its Docker provider. Use it with the lab's ssh_config.
apiVersion: keelson/v1
name: vagrant
kubernetes: 1.34.3
endpoint: 172.29.0.10:6443

network:
  nodes: 172.29.0.0/24 # picks the second interface
  cni: bridge

loadBalancer: {type: builtin, hosts: [lb]}

ssh:
  hostKeyPolicy: accept-new

# What the lab's hosts need: see docs/internals/lab.md.
prepare: {kernel: check}
kubeadm:
  cluster: {etcd: {local: {imageTag: 3.5.16-0}}}
  kubeProxy: {conntrack: {maxPerCore: 0}}

controlPlane:
  - {name: "cp[1:3]", host: "cp[1:3]"}

workers:
  - {name: "w[1:2]", host: "w[1:2]"}
