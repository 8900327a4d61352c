# shellcheck shell=bash disable=SC2154
# Loads modules, sets sysctls and turns swap off.
put_files
for unit in "${reloads[@]}"; do systemctl reload "$unit"; done
for module in "${modules[@]}"; do modprobe "$module"; done
for setting in "${sysctls[@]}"; do
  key=${setting%=*}
  echo "${setting#*=}" >"/proc/sys/${key//.//}"
done

if [[ $ends_swap ]]; then
  if [[ -f /etc/fstab ]]; then
    sed -E 's/^\s*[^#[:space:]]+\s+\S+\s+swap(\s|$)/# Turned off by Keelson: &/' /etc/fstab >"$incoming/fstab"
    [[ $(<"$incoming/fstab") == "$(</etc/fstab)" ]] || put "$incoming/fstab" /etc/fstab
  fi
  # This covers zram, and the partitions that systemd finds by itself.
  systemctl --quiet mask swap.target
  swapoff --all
fi
