# shellcheck shell=bash disable=SC2154
# Makes everything that a control-plane node can sign for itself before it joins.
for shared in {,etcd/,front-proxy-}ca.{crt,key} sa.{pub,key}; do
  [[ -s $kube/pki/$shared ]] || { echo "$kube/pki/$shared is missing, and kubeadm would make one of its own" && exit 1; }
done
rm -f /etc/keelson/issued.yaml
drop_certificates
phase certs all
for client in admin controller-manager scheduler; do phase kubeconfig $client; done

[[ ! $for_kubelet ]] || plant_kubelet_certificate
sync -f "$kube"
mkdir -p /etc/keelson
install -m600 "$config" /etc/keelson/issued.yaml
