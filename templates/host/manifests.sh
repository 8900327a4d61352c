# shellcheck shell=bash
# Prints each static pod's manifest as it is, and as kubeadm would make it from the configuration on standard input.
set -euo pipefail
scratch=$(mktemp -d /run/keelson-manifests.XXXXXX)
trap 'rm -rf "$scratch"' EXIT
cat >"$scratch/config"
for phase in 'control-plane all' 'etcd local'; do
  # shellcheck disable=SC2086
  KUBEADM_INIT_DRYRUN_DIR=$scratch/${phase% *} kubeadm init phase $phase --dry-run --config "$scratch/config" >/dev/null
done
while read -r made; do
  name=${made##*/}
  [[ -f /etc/kubernetes/manifests/$name ]] || continue
  printf '\036%s %s\n%s\n' found "$name" "$(<"/etc/kubernetes/manifests/$name")" made "$name" "$(<"$made")"
done < <(find "$scratch" -name '*.yaml')
