# The Vagrantfile's machines on libvirt or VirtualBox. Use it with the output of `vagrant ssh-config`.
apiVersion: keelson/v1
name: vagrant
kubernetes: 1.36.5
endpoint: 192.168.56.10:6443

network:
  nodes: 192.168.56.0/24 # picks the second interface; left to itself, kubeadm takes the first
  cni: bridge

loadBalancer: {type: builtin, hosts: [lb]}

ssh:
  hostKeyPolicy: accept-new # the machines make their keys at first boot

controlPlane:
  - {name: "cp[1:3]", host: "cp[1:3]"}

workers:
  - {name: "w[1:2]", host: "w[1:2]"}
