# shellcheck shell=bash disable=SC2154
# Imports the archive of images on standard input. No registry could replace them, so the kubelet may not collect them.
set -euo pipefail
ctr() { command ctr -n k8s.io "$@"; }
pin=io.cri-containerd.pinned own=keelson.pinned
ctr images import - >/dev/null

declare -A needed
for image in "${pinned[@]}"; do
  needed[$image]=1
  ctr images label "$image" $pin=pinned $own=true >/dev/null
done
# An earlier bundle's images are let go, but for those that run, which a rollback would need.
while read -r _ image _; do needed[$image]=1; done < <(ctr containers list)
for image in $(ctr images list -q "labels.\"$own\"==true"); do
  [[ ${needed[$image]:-} ]] || ctr images label "$image" $pin= $own= >/dev/null
done
