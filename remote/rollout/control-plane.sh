# shellcheck shell=bash disable=SC2154
# control-plane STAGED RECONFIGURE RENEW ETCD: brings up a node whose API server has been stopped.
PATH=${1:+$1:}$PATH
reconfigure=$2 renew=$3 etcd=$4

if [[ $reconfigure && $etcd ]]; then
  old=$(etcd_minor "$previous"/manifests) || true
  new=$(kubeadm config images list --config "$config" | sed -n 's|.*/etcd:v\?\([0-9]*\.[0-9]*\)\..*|\1|p')
  if [[ $old && $new ]] && ! sort --check=quiet --version-sort <<<"$old"$'\n'"$new"; then
    echo "etcd $old has run here, and $new may refuse its data: set kubeadm.cluster.etcd.local.imageTag to a $old release"
    exit 1
  fi
fi
# At once, while the check that the quorum can spare it still holds.
[[ ! $etcd ]] || stop_pods etcd
if [[ $reconfigure ]]; then
  # A certificate's names are fixed when it is made.
  rm -f "$kube"/pki/apiserver.{crt,key}
  phase certs apiserver
  if [[ $etcd ]]; then
    rm -f "$kube"/pki/etcd/{server,peer}.{crt,key}
    phase certs etcd-server
    phase certs etcd-peer
  fi
fi
[[ ! $renew ]] || kubeadm certs renew all --config "$config"
if [[ $reconfigure ]]; then
  if [[ $etcd ]]; then
    phase etcd local
    deadline=$((SECONDS + 240))
    while [[ $(etcd_minor "$manifests") != "$(etcd_minor "$previous"/manifests)" ]] && ! etcd_is_up; do
      ((SECONDS < deadline)) || { echo "etcd has not started" && exit 1; }
      sleep 0.1
    done
    keep_newer_etcd
  fi
  phase control-plane all
fi
start_pods
