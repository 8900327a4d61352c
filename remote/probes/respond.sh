# shellcheck shell=bash disable=SC2154
# Listens until its input ends or falls silent.
set -u
PATH=$PATH:/usr/lib/systemd:/lib/systemd
export SYSTEMD_LOG_TARGET=console SYSTEMD_LOG_LEVEL=info SYSTEMD_LOG_COLOR=0

proxy=$(command -v systemd-socket-proxyd)
if [[ $forward && ! $proxy ]] || ! command -v systemd-socket-activate >/dev/null; then
  echo "systemd-socket-activate or systemd-socket-proxyd is not installed"
  exit 1
fi

# The time limit is for a shell that is killed before it can end its listeners.
listen() { timeout 900 systemd-socket-activate "$@" </dev/null 2>&1 & }
# shellcheck disable=SC2046
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT

[[ ! $forward ]] || listen "--listen=$address:${forward%:*}" "$proxy" "127.0.0.1:${forward#*:}"
((${#echo_ports[@]} == 0)) || listen "${echo_ports[@]/#/--listen=$address:}" --accept --inetd cat
while read -r -t "$silence_seconds" _; do :; done
