# shellcheck shell=bash disable=SC2154
# Pulls images all at once, with the mirrors and the proxy that Keelson gave containerd.
set -euo pipefail
if [[ -f /etc/keelson/proxy.env ]]; then
  set -a
  # shellcheck source=/dev/null
  source /etc/keelson/proxy.env
  set +a
fi

# As often as kubeadm tries.
pull() {
  local pause
  for pause in 1 2 4 8 ''; do
    ctr -n k8s.io images pull --hosts-dir /etc/containerd/certs.d "$1" >/dev/null && return
    [[ $pause ]] || return 1
    sleep "$pause"
  done
}

jobs=() status=0
for image in "${images[@]}"; do
  pull "$image" &
  jobs+=($!)
done
for job in "${jobs[@]}"; do wait "$job" || status=1; done
exit $status
