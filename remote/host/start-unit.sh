# shellcheck shell=bash disable=SC2154
# Has a unit run now and after every boot.
if ! { systemctl --quiet enable "$unit" && systemctl restart "$unit"; }; then
  journalctl --no-pager -n 10 -u "$unit"
  exit 1
fi
