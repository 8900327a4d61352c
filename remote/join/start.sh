# shellcheck shell=bash disable=SC2154
# start ROLLBACK RENEW REISSUE RESTART EDITED...: brings up a control-plane node that has etcd's data, and wipes
# nothing. It needs no API and no token, because it may be the voter that the quorum lacks.
rollback=$1 renew=$2 reissue=$3 restart=$4 pem=/var/lib/kubelet/pki/kubelet-client-current.pem

if [[ $reissue || ! -s $kube/kubelet.conf ]] || { grep -q $pem "$kube"/kubelet.conf && [[ ! -s $pem ]]; }; then
  systemctl stop kubelet
  rm -f "$kube"/kubelet.conf /var/lib/kubelet/pki/kubelet-client*
  phase kubeconfig kubelet
fi
rm -f "$kube"/bootstrap-kubelet.conf
[[ -s /var/lib/kubelet/config.yaml && -s /var/lib/kubelet/kubeadm-flags.env ]] || phase kubelet-start
systemctl --quiet is-active containerd || systemctl start containerd || true
[[ -s $kube/admin.conf ]] || phase kubeconfig admin

# shellcheck disable=SC2034
deaf=yes
[[ ! $rollback ]] || restore_previous
if [[ $renew ]]; then
  stop_pods "${PODS[@]}"
  kubeadm certs renew all --config "$config"
fi
start_pods
for edited in "${@:5}"; do
  keep_copies "$edited"
  rm "$edited"
  stop_pods "$(basename "$edited" .yaml)"
done
[[ -s $manifests/etcd.yaml ]] || phase etcd local
for pod in apiserver controller-manager scheduler; do
  [[ -s $manifests/kube-$pod.yaml ]] || phase control-plane $pod
done
systemctl reset-failed kubelet || true
if [[ $restart ]]; then systemctl restart kubelet; else systemctl start kubelet; fi

# As after init: the kubelet trades the certificate in its kubeconfig for one that it renews itself.
if grep -q client-certificate-data "$kube"/kubelet.conf; then
  deadline=$((SECONDS + 240))
  until [[ -s $pem ]] || ((SECONDS > deadline)); do sleep 0.2; done
  phase kubelet-finalize all
fi
