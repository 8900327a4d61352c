# shellcheck shell=bash disable=SC2154
# Puts back the files from before an update.
restore_previous() {
  keep_copies "$manifests"/{etcd,kube-{apiserver,controller-manager,scheduler}}.yaml
  [[ ! $restarts_etcd ]] || stop_pods etcd
  stop_pods "${PODS[@]:1}"
  cp -a "$previous"/pki "$previous"/*.conf /etc/kubernetes/
  cp -a "$previous"/manifests/*.yaml "$parked"/
  [[ ! $etcd_manifest ]] || cp -a "$etcd_manifest" "$parked"/etcd.yaml
  start_pods
}
