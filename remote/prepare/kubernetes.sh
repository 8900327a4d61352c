# shellcheck shell=bash disable=SC2154
# Installs the uploaded programs, or stages them for an upgrade.
if [[ $staged ]]; then
  for folder in "${staged%/*}"/*; do [[ $folder == "$staged" ]] || rm -rf "$folder"; done
  mkdir -p "$staged"
  # A program that cannot run here is found before any node is drained.
  [[ ! -f $incoming/kubeadm ]] || "$incoming/kubeadm" version -o short
  [[ ! -f $incoming/kubelet ]] || "$incoming/kubelet" --version
  mv "$incoming"/kube* "$staged"
  exit 0
fi
for file in "$incoming"/kube*; do
  put "$file" "$(command -v "${file##*/}" || echo "/usr/local/bin/${file##*/}")"
done
put_files
[[ ! -d $incoming/root ]] || systemctl daemon-reload
