# shellcheck shell=bash
# Has a worker's kubelet get a new certificate, with the kubeconfig on standard input.
set -euo pipefail
kube=/etc/kubernetes
trap 'rm -f $kube/bootstrap-kubelet.conf' EXIT
systemctl stop kubelet
rm -f $kube/bootstrap-kubelet.conf
(umask 077 && cat >$kube/bootstrap-kubelet.conf)
rm -f /var/lib/kubelet/pki/kubelet-client*
systemctl start kubelet
until [[ -s /var/lib/kubelet/pki/kubelet-client-current.pem ]]; do
  ((SECONDS < 100)) || { echo "the kubelet got no certificate" && exit 1; }
  sleep 0.2
done
