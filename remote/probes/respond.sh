# shellcheck shell=bash
# respond ADDRESS SILENCE FORWARD PORT...: listens until its input ends, or is silent for SILENCE seconds.
# Each PORT echoes. FORWARD is empty, or PORT:TO to pass that port's connections on to TO on loopback.
set -u
address=$1 silence=$2 forward=$3
shift 3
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
(($# == 0)) || listen "${@/#/--listen=$address:}" --accept --inetd cat
while read -r -t "$silence" _; do :; done
