# shellcheck shell=bash
# detour UNIT ENDPOINT PORT SERVER, with redirect.sh on standard input. The rules last as long as a
# transient unit, which ends by itself and does not survive a reboot.
set -euo pipefail
script=/run/keelson-detour.sh
systemctl stop "$1" 2>/dev/null || true
cat >$script
arguments="KEELSON-DETOUR $2 $3 $4"
systemd-run --quiet --collect --unit "$1" --description 'Keelson: a detour around the balancer' --setenv "PATH=$PATH" \
  --property "ExecStartPre=$BASH $script add $arguments" --property "ExecStopPost=$BASH $script remove $arguments" \
  --property "ExecStopPost=$(command -v rm) -f $script" sleep 1800 ||
  { journalctl --no-pager -n 10 -u "$1" && exit 1; }
