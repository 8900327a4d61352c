# shellcheck shell=bash disable=SC2154
# Prints what kubeadm would make of the configuration on standard input, and changes nothing.
set -euo pipefail
umask 077
kube=/etc/kubernetes
scratch=$(mktemp -d /run/keelson-dry-run.XXXXXX)
trap 'rm -rf "$scratch"' EXIT
config=$(cat)
printf '%s\n' "${config//"$patches"/$scratch$patches}" >"$scratch/config"
for index in "${!patch_paths[@]}"; do
  path=$scratch${patch_paths[index]}
  mkdir -p "${path%/*}" && printf %s "${patch_texts[index]}" >"$path"
done
mkdir "$scratch/made"
export KUBEADM_INIT_DRYRUN_DIR=$scratch/made

# shown FILE: as it is, and as it was just made.
shown() {
  local made found=$1
  made=$(cat "$(find "$scratch/made" -name "${1##*/}")")
  printf '\036made %s\n%s\n' "$1" "$made"
  # A manifest is moved aside to stop its pod.
  [[ -f $found ]] || found=/var/lib/keelson/parked/${1##*/}
  if [[ -f $found ]]; then printf '\036found %s\n%s\n' "$1" "$(<"$found")"; fi
}

case $what in
  control-plane)
    kubeadm init phase control-plane all --dry-run --config "$scratch/config" >/dev/null
    kubeadm init phase etcd local --dry-run --config "$scratch/config" >/dev/null
    for pod in etcd kube-{apiserver,controller-manager,scheduler}; do shown "$kube/manifests/$pod.yaml"; done
    ;;
  kubelet)
    # kubeadm takes a CA with no key, as a worker has it, for an external one that is incomplete.
    # shellcheck disable=SC2016
    unshare --mount sh -c 'mount -t tmpfs none "$1/pki" && exec kubeadm init phase kubelet-start --dry-run --config "$2"' \
      - $kube "$scratch/config" >/dev/null
    shown /var/lib/kubelet/config.yaml
    ;;
  config-maps)
    # A dry run wants a kubeconfig, and sends no write to it. This one leads nowhere.
    printf '%s\n' 'apiVersion: v1' 'kind: Config' 'current-context: dry' 'contexts: [{name: dry, context: {cluster: dry}}]' \
      'clusters: [{name: dry, cluster: {server: "https://127.0.0.1:1"}}]' >"$scratch/made/admin.conf"
    kubeadm init phase addon kube-proxy --print-manifest --config "$scratch/config" >"$scratch/proxy" &
    printf '\036objects\n'
    kubeadm init phase upload-config all --dry-run --config "$scratch/config"
    wait $!
    cat "$scratch/proxy"
    ;;
esac
