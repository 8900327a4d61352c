# shellcheck shell=bash disable=SC2154
# Makes etcd's data folder, for a cluster of one, from a snapshot. It stops nothing. The tool comes from the cluster's
# etcd image or, where that cannot be mounted, from the host.
socket=${socket#unix://} root=/run/keelson-etcd
images() { ctr --address "$socket" --namespace k8s.io images "$@"; }
unmount() { images unmount --rm $root &>/dev/null || true; }
trap 'unmount; rm -rf $config "$folder"/{snapshot.db,data.new}' EXIT
umask 077
sha256sum --check --quiet <<<"$checksum  $folder/snapshot.db"

image=$(kubeadm config images list --config "$config" | grep '/etcd:')
unmount
mkdir -p $root
if command -v ctr >/dev/null; then
  [[ $(images list --quiet "name==$image") ]] || kubeadm config images pull --config "$config" || true
  images mount "$image" $root >/dev/null || true
fi

# Some images have only etcdctl, which restores up to etcd 3.5.
tool=
for candidate in $root/usr/local/bin/{etcdutl,etcdctl,etcdctl-3.5*} etcdutl; do
  if [[ $("$candidate" snapshot restore --help 2>&1) == *--mark-compacted* ]]; then tool=$candidate && break; fi
done
[[ $tool ]] || { echo "found no etcdutl in $image or on this host: put it in /usr/local/bin" && exit 1; }

# Clients have seen later revisions than the snapshot's. With the jump, their watches fail and they list again.
rm -rf "$folder"/data{,.new}
"$tool" snapshot restore "$folder/snapshot.db" --data-dir "$folder/data.new" --name "$name" \
  --initial-cluster "$name=$peer_url" --initial-advertise-peer-urls "$peer_url" --initial-cluster-token "$token" \
  --bump-revision 1000000000 --mark-compacted
mv "$folder"/data{.new,}
