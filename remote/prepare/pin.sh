# shellcheck shell=bash disable=SC2154
# Keeps the kubelet from collecting a bundle's images, which no registry could replace.
set -euo pipefail
ctr() { command ctr -n k8s.io "$@"; }
pin=io.cri-containerd.pinned own=keelson.pinned

declare -A needed
for image in "${images[@]}"; do
  needed[$image]=1
  ctr images label "$image" $pin=pinned $own=true >/dev/null
done
# An earlier bundle's images are let go, but for those that run, which a rollback would need.
while read -r _ image _; do needed[$image]=1; done < <(ctr containers list)
for image in $(ctr images list -q "labels.\"$own\"==true"); do
  [[ ${needed[$image]:-} ]] || ctr images label "$image" $pin= $own= >/dev/null
done
mkdir -p /var/lib/keelson
echo "$receipt" >/var/lib/keelson/pinned-images
