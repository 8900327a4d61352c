# shellcheck shell=bash
# The start of every script that runs kubeadm's phases.
set -euo pipefail
shopt -s nullglob
kube=/etc/kubernetes config=/run/keelson/phases.yaml
trap 'rm -f $config' EXIT

phase() { kubeadm init phase "$@" --config $config; }

# All but the CAs, so that kubeadm makes them anew. It would reuse a file that is stale, and stop at one that is torn.
drop_certificates() {
  rm -f $kube/pki/{apiserver*,front-proxy-client.*,etcd/{server,peer,healthcheck-client}.*} \
    $kube/{admin,super-admin,controller-manager,scheduler}.conf
}
