title: The network
causes:
  - id: proxy-no-proxy-missing
    summary: traffic for the cluster is sent to a proxy
    explanation: >-
      A proxy is set, and NO_PROXY does not cover the endpoint, the nodes and the pod and service ranges. The shell,
      systemd, the kubelet and the runtime each have their own copy of these variables.
    probe: The proxy variables of the kubelet, containerd and /etc/environment are held against the cluster's addresses.
    command: env | grep -i _proxy; curl -k -m 5 --noproxy '*' https://ENDPOINT/livez
    reading: A proxy is set, and the request works without it.
    fix: Add the endpoint, the node addresses, `network.pods` and `network.services` to NO_PROXY wherever the proxy is set.
    signatures:
      - {weight: 95, line: "$proxy & $api | :10248 | $etcd-port & !$registry"}
      - {weight: 85, line: "s: Forbidden | cluster-info: Forbidden | =0: Forbidden | /healthz: Forbidden | /nodes: Forbidden | :6443: Forbidden | connect to the server: Forbidden & $api & !User | $registry | is invalid | is forbidden"}
      - {weight: 60, line: ": Forbidden & https:// & $api & !User | $registry | is invalid | is forbidden"}
      - {weight: 85, line: "Proxy Authentication Required | Tunnel connection failed | from proxy after CONNECT | CONNECT tunnel failed & $api & !$registry"}
      - {weight: 64, line: "s: Service Unavailable | s: Bad Gateway | s: Gateway Time | info: Service Unavailable | =0: Service Unavailable | server: Service Unavailable & $api & !$registry"}
      - {weight: 72, line: "[WARNING HTTPProxy]", with: ["$control-plane-wait | $identity | $fetch-config | $upload-config | Failed to request cluster"], without: [$done]}
      - {weight: 36, line: $api-timed-out}
      - {weight: 42, line: $api-stalled}
      - {weight: 30, line: $control-plane-wait, without: [$kubelet-down, $components-down, $past-the-wait]}
      - {weight: 28, line: $discovery-cut-short}
      - {weight: 27, line: $node-unknown}

  - id: wrong-advertise-address
    summary: a node advertises an address that the others cannot reach it on
    explanation: >-
      Left alone, kubeadm takes the address of the default route. Under Vagrant that is a NAT address that every machine
      shares. A public address that is on none of the host's interfaces fails too.
    probe: Each node's address must be on one of its interfaces, be unique, and answer its peers.
    command: ip -brief address; sudo grep -h advertise /etc/kubernetes/manifests/*.yaml
    reading: The advertised address is shared, foreign to the host, or outside the nodes' network.
    fix: Set `network.nodes` to the subnet that the hosts share, or give each node its `address`.
    signatures:
      - {weight: 76, line: "10.0.2.15:6443 | 10.0.2.15:2379 | 10.0.2.15:2380 & $unanswered", with: [$join]}
      - {weight: 90, line: "bind: cannot assign requested address & $etcd-port | :6443"}
      - {weight: 85, line: "failed to validate nodeIP | not found in the host's network interfaces"}
      - {weight: 85, line: "unable to select an IP from default routes | as the bind address for the API Server | no default routes found in"}
      - {weight: 56, line: "$check-etcd & $refused"}
      - {weight: 48, line: "$check-etcd & $unanswered"}
      - {weight: 44, line: $etcd-dial-failed, without: [$done]}
      - {weight: 60, line: "certificate is valid for & , not & $etcd-port | $etcd"}
      - {weight: 50, line: "certificate is valid for & 10.0.2.15"}
      - {weight: 52, line: "Peer URLs already exists"}
      - {weight: 46, line: "$fetch-config & $unanswered"}
      - {weight: 40, line: "$unanswered & $remote-api", with: [$join]}
      - {weight: 40, line: $etcd-join-failed}
      - {weight: 38, line: "$learner-behind & $fatal"}
      - {weight: 40, line: $only-api-unhealthy, without: [$components-down]}
      - {weight: 29, line: $control-plane-wait, without: [$kubelet-down, $past-the-wait]}
      - {weight: 42, line: "$service-address & $unanswered & $api & !$loopback"}
      - {weight: 85, line: "assertion: ip in ansible_all_ipv4_addresses"}

  - id: ports-blocked
    summary: a firewall blocks a port between the hosts
    explanation: >-
      Ping and SSH work, but the API server's port, 2379, 2380 or 10250 is dropped or rejected. firewalld's rejection
      reads "no route to host", and kubeadm's warning about it leaves out etcd's ports.
    probe: Temporary listeners are dialled from the other hosts, in both directions.
    command: for port in 6443 2379 2380 10250; do nc -vz -w 3 NODE $port; done
    reading: A port that answers on the node itself times out, or has no route, from another host.
    fix: >-
      Open the ports between the nodes, in security groups too. `prepare: {firewall: manage}` opens them in the hosts'
      own firewalls.
    signatures:
      - {weight: 70, line: "$no-route & $discovery"}
      - {weight: 54, line: $api-no-route}
      - {weight: 56, line: "$discovery & $timed-out & !JWS | $proxy"}
      - {weight: 44, line: $api-timed-out}
      - {weight: 62, line: "$etcd-port & $no-route | i/o timeout | connection timed out & !$loopback", with: ["$etcd | $kubernetes"]}
      - {weight: 64, line: ":10250: i/o timeout | :10250: connect: no route to host | :10250: connect: connection timed out"}
      - {weight: 46, line: "$check-etcd & $unanswered"}
      - {weight: 40, line: $etcd-dial-failed, without: [$done]}
      - {weight: 50, line: $etcd-join-failed}
      - {weight: 50, line: "$learner-behind & $fatal"}
      - {weight: 40, line: $discovery-cut-short}
      - {weight: 45, line: $discovery-gave-up}
      - {weight: 44, line: "$service-address & $timed-out | $no-route & $api & !$loopback"}
      - {weight: 52, line: "firewalld is active", with: ["$unanswered & $fatal"], without: [$done, $kubelet-down]}
      - {weight: 60, line: $peer-unreachable}

  - id: pod-routes-missing
    summary: a node has lost its routes to other nodes' pods
    explanation: >-
      With the `bridge` network, each node has a route to every other node's pod range. A link that goes down removes
      them, and so can a network manager. The Node stays Ready. `keelson-routes.service` lays them again every ten seconds.
    probe: Each node's routes are counted against the Nodes' pod ranges.
    command: ip route show proto 75; systemctl status keelson-routes
    reading: There are fewer routes than other nodes, and the unit has stopped or reports an error.
    fix: Run `keelson apply`.

  - id: mtu-mismatch
    summary: large packets between the hosts are dropped
    explanation: Connections open and small requests work, but a TLS handshake, a large answer or etcd's first snapshot stalls.
    probe: The interfaces' MTUs are compared, and 32 KiB are echoed over TCP between the hosts.
    command: ip link; ping -c 3 -M do -s 1472 NODE
    reading: Use the interface's MTU less 28 as the size. That ping is lost while a small one is answered.
    fix: Set the interfaces' MTU to what the whole path carries.
    signatures:
      - {weight: 58, line: $api-stalled}
      - {weight: 54, line: "$stalled & $etcd-port & !$loopback"}
      - {weight: 80, line: "Frag needed and DF set | message too long, mtu", with: ["$kubernetes | $etcd"]}
      - {weight: 60, line: "read tcp & :2380 & i/o timeout"}
      - {weight: 52, line: $etcd-timed-out, with: ["$join | Announced new etcd member"]}
      - {weight: 44, line: $etcd-timed-out}
      - {weight: 42, line: $etcd-join-failed}
      - {weight: 40, line: "$learner-behind & $fatal"}
      - {weight: 50, line: "$fetch-config | download-certs & $timed-out"}
      - {weight: 30, line: "$discovery & $timed-out"}

  - id: cidr-overlap
    summary: the pod or service range overlaps a network that the hosts use
    explanation: Init succeeds. Once the CNI adds its routes, pods cannot reach the API service, or hosts lose each other.
    probe: Both ranges are held against every host's addresses, routes and resolvers, and the endpoint.
    command: ip route; kubectl -n kube-system get configmap kubeadm-config -o yaml | grep Subnet
    reading: A range contains a host's address, or a route that is not the CNI's.
    fix: Choose `network.pods` and `network.services` outside every network in use. They cannot be changed after init.
    signatures:
      - {weight: 60, line: "$service-address & $timed-out | $no-route & $api | kubernetes | clusterinformations | 10.96.0.1 | 10.233.0.1 & !$loopback"}
      - {weight: 90, line: "overlaps with | overlap with | conflicts with host & podSubnet | serviceSubnet | pod CIDR | service CIDR | cluster CIDR | service network | cluster network | kube_pods_subnet"}
      - {weight: 90, line: "kube_pods_subnet cannot be the same network segment"}

  - id: coredns-loop
    summary: CoreDNS forwards queries to itself
    explanation: The resolv.conf that the kubelet hands to pods names a loopback address, which inside CoreDNS's pod is CoreDNS.
    probe: The file that the kubelet will use is searched for loopback name servers.
    command: sudo grep resolvConf /var/lib/kubelet/config.yaml; grep nameserver /etc/resolv.conf
    reading: The file in use names an address in 127.0.0.0/8, or ::1.
    fix: >-
      Set `kubeadm.kubelet.resolvConf` to a file with the real name servers, such as /run/systemd/resolve/resolv.conf.
      Keep the loop plugin.
    signatures:
      - {weight: 100, line: "plugin/loop: & detected"}
      - {weight: 95, line: "Forwarding loop detected in | coredns.io/plugins/loop#troubleshooting"}
      - {weight: 95, line: "plugin/loop: Seen | plugin/loop: Loop"}

  - id: node-network-mismatch
    summary: the declared node network holds none of the hosts' addresses
    explanation: >-
      The installer looks for each host's address inside that network. OpenShift's `machineNetwork` is 10.0.0.0/16 when
      left out. Its bootstrap log then shows only that the API server on localhost never answers.
    probe: Each host must have an address inside the declared network.
    command: keelson check --install-config install-config.yaml
    reading: It compares the declared networks with the hosts' addresses, and names the subnet that they share.
    fix: Put the hosts' real subnet in `network.nodes`, or in `networking.machineNetwork` for OpenShift.
    signatures:
      - {weight: 62, line: $local-api-refused, with: [$bootkube]}
      - {weight: 62, line: "failed to fetch discovery | Still waiting for the Kubernetes API & $refused"}
      - {weight: 30, line: "$local-api-refused & /api"}
      - {weight: 90, line: "not in any of the machine networks | expected to be in one of the machine networks | does not belong to machine network | does not belong to any of the machine network"}
      - {weight: 75, line: "couldn't find a suitable bootstrap node IP | couldn't detect the bootstrap IP | No suitable node IP found | no matching node IP"}

  - id: no-shared-segment
    summary: the nodes do not share a layer-2 segment, which the bridge network needs
    explanation: "`cni: bridge` routes each node's pods by way of that node's address, which must be a direct neighbour."
    probe: Each node's subnet must hold the other nodes' addresses.
    command: ip route get NODE_ADDRESS
    reading: The route says `via`.
    fix: Set `network.cni` to flannel, calico or cilium.
