# shellcheck shell=bash disable=SC2154
# Pulls images all at once, with the mirrors and the proxy that Keelson gave containerd.
set -euo pipefail
if [[ -f /etc/keelson/proxy.env ]]; then
  set -a
  # shellcheck source=/dev/null
  source /etc/keelson/proxy.env
  set +a
fi
jobs=() status=0
for image in "${images[@]}"; do
  again ctr -n k8s.io images pull --hosts-dir /etc/containerd/certs.d "$image" >/dev/null &
  jobs+=($!)
done
for job in "${jobs[@]}"; do wait "$job" || status=1; done
exit $status
