# shellcheck shell=bash disable=SC2154
# Lays the routes now, and starts the unit that keeps them.
set -e
bash "$routes_script"
if [[ $starts ]]; then
  systemctl --quiet enable "$unit"
  systemctl restart "$unit"
fi
