# shellcheck shell=bash disable=SC2154
# Creates the cluster. A second attempt makes everything again from the same CAs, so that a corrected inventory takes
# effect, and etcd keeps its data.
[[ ! $again ]] || rm -f "$kube"/kubelet.conf
drop_certificates
kubeadm init --config /etc/keelson/init.yaml --skip-token-print --skip-phases "$skipped"
