# shellcheck shell=bash disable=SC2154
# Stops the control plane, and keeps its database and some files.
# Only once: after an interruption, the first copy is the one from before the restore.
database=$etcd_data/member/snap/db
# The wipe that follows also ends what the kubelet does not.
if systemctl --quiet is-active kubelet; then (stop_pods "${PODS[@]:1}" && stop_pods etcd) || true; fi
[[ ! -d $kept ]] || exit 0
rm -rf "$kept.new"
install -dm700 "$kept.new"
if [[ -f $database ]]; then ln "$database" "$kept.new/db" 2>/dev/null || cp "$database" "$kept.new/db"; fi
for file in "${files[@]}"; do
  if [[ -f $file ]]; then cp -a --parents "$file" "$kept.new"; fi
done
sync -f "$kept.new"
mv "$kept.new" "$kept"
