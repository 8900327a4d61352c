# shellcheck shell=bash
# Runs kubeadm join, and leaves no file with the token.
# A worker's kubelet would complain every second that it has no folder of manifests.
mkdir -p /etc/kubernetes/manifests
exec </run/keelson/discovery.conf
rm /run/keelson/discovery.conf
exec kubeadm join --config /etc/keelson/join.yaml
