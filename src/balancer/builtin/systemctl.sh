#!/bin/bash
# Stands in for systemctl in the tests, as ROOT/usr/local/sbin/systemctl. HAProxy is run as its unit says.
# For keepalived, only the state is kept.
set -eu
root=${0%/usr/local/sbin/systemctl} verb=$1 unit=${*: -1}
state=$root/$unit

start() {
  [[ ! -e $state.active ]] || return 0
  touch "$state.active"
  [[ $unit == keelson-haproxy.service ]] || return 0
  mkdir -p "$root/run/keelson-haproxy"
  read -ra argv < <(sed -n 's|^ExecStart=|/usr/sbin/|p' "$root/etc/systemd/system/$unit")
  setsid "${argv[@]}" </dev/null >"$root/log" 2>&1 9<&- &
  echo $! >"$state.pid"
}

stop() {
  if [[ -e $state.pid ]]; then
    kill -KILL -- "-$(<"$state.pid")" || true
    rm -rf "$state.pid" "$root/run/keelson-haproxy"
  fi
  rm -f "$state.active"
}

case $verb in
  is-active) [[ -e $state.active ]] && echo active ;;
  is-enabled) [[ -e $state.enabled ]] && echo enabled ;;
  enable) touch "$state.enabled" ;;
  disable) rm -f "$state.enabled" && stop ;;
  start) start ;;
  stop) stop ;;
  reload-or-restart) if [[ -e $state.pid ]]; then kill -USR2 "$(<"$state.pid")"; else start; fi ;;
  reload)
    # A test leaves commands in this file, to run once before the signal.
    if [[ -e $root/before-reload ]]; then mv "$root/before-reload" "$root/met" && bash "$root/met"; fi
    kill -USR2 "$(<"$state.pid")"
    ;;
  daemon-reload) ;;
  *) exit 1 ;;
esac
