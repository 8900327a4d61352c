# shellcheck shell=bash disable=SC2154
# What only an upgrade needs to know of a host, read-only. A section stays empty if its answer cannot be had.
section() { printf '\036%s\n' "$1"; }

section cgroups
stat -fc %T /sys/fs/cgroup

for folder in "${folders[@]}"; do
  section "space $folder"
  while [[ ! -e $folder ]]; do folder=$(dirname "$folder"); done
  timeout 10 df -Pk "$folder" | sed 1d
done

section database
stat -Lc %s "$etcd_data/member/snap/db" 2>/dev/null

section kubelet-arguments
grep -sh '^[[:space:]]*KUBELET_EXTRA_ARGS=' /etc/{default,sysconfig}/kubelet || true
