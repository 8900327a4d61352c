# shellcheck shell=bash disable=SC2154
# Gives a wiped host that has the CAs its certificates and the staged data.
drop_certificates
phase certs all
phase kubeconfig all
install -dm700 "$etcd_data"
rm -rf "$etcd_data"/member{,.new}
mv "$folder/data/member" "$etcd_data/member.new"
sync -f "$etcd_data"
mv "$etcd_data"/member{.new,}
rm -r "$folder"
