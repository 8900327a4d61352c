# shellcheck shell=bash disable=SC2154
# A workaround for Kubernetes 1.33 and later, in which kubeadm's ControlPlaneKubeletLocalMode is on:
# https://github.com/kubernetes/kubernetes/pull/125582 and https://github.com/kubernetes/kubernetes/pull/129956
# A joiner's kubelet then asks its own API server for a certificate, and backs off while that starts. So it begins with
# one from the CA, as kubeadm has the first node's do, and renews that by itself.
plant_kubelet_certificate() {
  local scratch=/run/keelson/kubelet.conf store=/var/lib/kubelet/pki part
  trap 'rm -f $config /run/keelson/kubelet.conf' EXIT
  rm -f $scratch $store/kubelet-client*
  phase kubeconfig kubelet --kubeconfig-dir ${scratch%/*}
  mkdir -p $store
  for part in certificate key; do
    sed -n "s/^ *client-$part-data: //p" $scratch | base64 -d
  done | (umask 077 && rm -f $store/kubelet-client-first.pem && cat >$store/kubelet-client-first.pem)
  ln -s $store/kubelet-client-{first,current}.pem
  sync -f $store
}
