# shellcheck shell=bash disable=SC2154
# init SKIPPED AGAIN PEER_URL SERVICES: SKIPPED are the phases to leave out. AGAIN is set if an earlier init was cut short.
skipped=$1

# fixed POD FLAG VALUE: etcd's data holds the first attempt's value, so a later one cannot change it.
fixed() {
  local first
  first=$(sed -n "s/^ *- --$2=//p" "$kube/manifests/$1.yaml" 2>/dev/null) || return 0
  [[ ${first:-$3} == "$3" ]] || { echo "init began with $2=$first, and now has $3; to start over, run keelson reset" && exit 1; }
}

if [[ $2 ]]; then
  fixed etcd initial-advertise-peer-urls "$3"
  fixed kube-apiserver service-cluster-ip-range "$4"
  # Preflight would object to what that attempt left. All else is made again from the same CAs, so that a
  # corrected inventory takes effect. etcd keeps its data.
  skipped+=,preflight
  rm -f "$kube"/kubelet.conf
fi
drop_certificates
kubeadm init --config /etc/keelson/init.yaml --skip-token-print --skip-phases "$skipped"
