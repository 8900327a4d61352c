# shellcheck shell=bash disable=SC2154
# Starts a worker's runtime and kubelet.
rm -f /etc/kubernetes/bootstrap-kubelet.conf
systemctl start containerd
if [[ $restart ]]; then systemctl restart kubelet; else systemctl start kubelet; fi
