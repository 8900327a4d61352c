# shellcheck shell=bash disable=SC2154
# Brings up a control-plane node that has etcd's data, and wipes nothing. It needs no API and no token, because it may
# be the voter that the quorum lacks.
if [[ $new_kubelet_conf ]]; then
  systemctl stop kubelet
  rm -f "$kube"/kubelet.conf /var/lib/kubelet/pki/kubelet-client*
  phase kubeconfig kubelet
fi
rm -f "$kube"/bootstrap-kubelet.conf
[[ ! $new_kubelet_config ]] || phase kubelet-start
systemctl --quiet is-active containerd || systemctl start containerd || true
[[ ! $new_admin_conf ]] || phase kubeconfig admin

# shellcheck disable=SC2034
by_signal=yes
[[ ! $restores ]] || restore_previous
if [[ $renews ]]; then
  stop_pods "${PODS[@]}"
  kubeadm certs renew all --config "$config"
fi
start_pods
for edited in "${replaced[@]}"; do
  keep_copies "$edited"
  rm "$edited"
  stop_pods "$(basename "$edited" .yaml)"
done
for words in "${phases[@]}"; do
  # shellcheck disable=SC2086
  phase $words
done
systemctl reset-failed kubelet || true
if [[ $restarts_kubelet ]]; then systemctl restart kubelet; else systemctl start kubelet; fi

if [[ $finalizes_kubelet ]]; then
  deadline=$((SECONDS + 240))
  until [[ -s /var/lib/kubelet/pki/kubelet-client-current.pem ]] || ((SECONDS > deadline)); do sleep 0.2; done
  phase kubelet-finalize all
fi
