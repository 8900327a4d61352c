# shellcheck shell=bash disable=SC2154
# Redirects the host's own traffic for the endpoint, with redirect.sh on standard input. The rules last as long as a
# transient unit, which ends by itself and does not survive a reboot.
set -euo pipefail
script=/run/keelson-detour.sh
systemctl stop "$unit" 2>/dev/null || true
cat >$script
arguments="KEELSON-DETOUR $endpoint $port $server"
systemd-run --quiet --collect --unit "$unit" --description 'Keelson: a redirect for the time of a join' --setenv "PATH=$PATH" \
  --property "ExecStartPre=$BASH $script add $arguments" --property "ExecStopPost=$BASH $script remove $arguments" \
  --property "ExecStopPost=$(command -v rm) -f $script" sleep 1800 ||
  { journalctl --no-pager -n 10 -u "$unit" && exit 1; }
