# shellcheck shell=bash disable=SC2154
# kernel SWAP ITEM...: SWAP is set if swap is to go. An ITEM is a module to load, or a sysctl as KEY=VALUE.
swap=$1
shift
put_files
for item; do
  if [[ $item == *=* ]]; then
    key=${item%=*}
    echo "${item#*=}" >"/proc/sys/${key//.//}"
  else
    modprobe "$item"
  fi
done

if [[ $swap ]]; then
  if [[ -f /etc/fstab ]]; then
    sed -E 's/^\s*[^#[:space:]]+\s+\S+\s+swap(\s|$)/# Turned off by Keelson: &/' /etc/fstab >"$incoming/fstab"
    [[ $(<"$incoming/fstab") == "$(</etc/fstab)" ]] || put "$incoming/fstab" /etc/fstab
  fi
  # This covers zram, and the partitions that systemd finds by itself.
  systemctl --quiet mask swap.target
  swapoff --all
fi
