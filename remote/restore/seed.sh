# shellcheck shell=bash disable=SC2154
# seed FOLDER ETCD_DATA: gives a wiped host that has the CAs its certificates and the data in FOLDER.
drop_certificates
phase certs all
phase kubeconfig all
install -dm700 "$2"
rm -rf "$2"/member{,.new}
mv "$1/data/member" "$2/member.new"
sync -f "$2"
mv "$2"/member{.new,}
rm -r "$1"
# For start.sh, which follows: no rollback, no renewal, no new kubeconfig and no restart.
set -- '' '' '' ''
