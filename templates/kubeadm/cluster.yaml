apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
clusterName: {{ name }}
kubernetesVersion: {{ version }}
controlPlaneEndpoint: {{ endpoint }}
# A CA lasts ten years, and NIST retires RSA-2048 after 2030. These keys also take no time to make.
encryptionAlgorithm: ECDSA-P256
networking:
  podSubnet: {{ pods }}
  serviceSubnet: {{ services }}
apiServer:
  # kubeadm adds each node's own name and address, so a new node changes no other node's certificate.
  certSANs: [{{ endpoint_host }}, localhost, 127.0.0.1]
  extraArgs:
    # Without this, open watches keep a stopping API server alive until the kubelet kills it.
    - {name: shutdown-watch-termination-grace-period, value: 2s}
controllerManager:
  extraArgs:
    # At the default of 20 a second, a new leader spends 5 s on its controllers' accounts while no worker can join.
    - {name: kube-api-qps, value: "100"}
    - {name: kube-api-burst, value: "150"}
