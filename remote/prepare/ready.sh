# shellcheck shell=bash disable=SC2154
# Checks the runtime, and has the kubelet start at boot.
set -euo pipefail
if [[ $containerd ]] && ! serves_cri; then
  show_complaints >&2
  echo "containerd does not serve the CRI" >&2
  exit 1
fi
[[ -L /etc/systemd/system/multi-user.target.wants/kubelet.service ]] || systemctl --quiet enable kubelet
# Until kubeadm configures and starts it, the kubelet only crashes every few seconds.
[[ -e /var/lib/kubelet/config.yaml || ! -L /run/systemd/units/invocation:kubelet.service ]] || systemctl stop kubelet
