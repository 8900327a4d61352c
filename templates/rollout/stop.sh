# shellcheck shell=bash disable=SC2154
# stop KEEP: stops this host's control plane, except etcd. With KEEP, its files are copied first.
#
# For tens of milliseconds after an API server decides to stop, it answers 503 on connections that it has yet to close.
# So no request may reach it then. It is paused until busy clients all await an answer, and its port's packets are
# dropped until it has closed them. TCP then delivers each answer along with the GOAWAY or the close.
manifest=$manifests/kube-apiserver.yaml

flag() { sed -n "s/^ *- --$1=//p" "$manifest" | tail -n 1; }

# soon COMMAND...: whether it succeeds within about a second.
soon() {
  for _ in {1..50}; do
    if "$@"; then return 0; fi
    sleep 0.02
  done
  return 1
}

is_told_to_end() { grep -qs '^ShdPnd:.*[4-7c-f]...$' "/proc/$1/status"; }

is_closed() { ! : 3<>"/dev/tcp/127.0.0.1/$1"; } 2>/dev/null

# A subshell, whose end lets go. A timer does so too, in case it is killed.
stop_unheard() (
  server=$(pids kube-apiserver) port=$(flag secure-port) tables=iptables own=127.0.0.1
  [[ $(flag advertise-address) != *:* ]] || tables=ip6tables own=::1
  [[ $server =~ ^[0-9]+$ && $port =~ ^[0-9]+$ ]] || exit 0
  # It would stop at another time, or would need the dropped packets to reach itself.
  [[ $(flag shutdown-delay-duration)$(flag bind-address) != *[1-9a-f]* ]] || exit 0
  requests=(INPUT -p tcp ! -d "$own" --dport "$port" -j DROP)
  replies=(OUTPUT -p tcp ! -s "$own" --sport "$port" -j DROP)
  let_go="exec 2>/dev/null; kill -s CONT $server; $tables -w -D ${replies[*]}; sleep 0.2; $tables -w -D ${requests[*]}"
  timer=keelson-let-go-$server
  systemd-run --quiet --collect --unit "$timer" --on-active 10 --timer-property AccuracySec=1s --setenv "PATH=$PATH" \
    "$BASH" -c "$let_go" || exit 0
  trap 'set +e; eval "$let_go"
    $tables -w -C "${requests[@]}" || $tables -w -C "${replies[@]}" || systemctl stop "$timer.timer"' EXIT
  trap exit HUP INT TERM

  kill -s STOP "$server"
  mkdir -p "$parked"
  mv "$manifest" "$parked/"
  soon is_told_to_end "$server" || exit 0
  sleep 0.3
  # The requests' rule is the first to come and the last to go, so that none meets a socket that is already closed.
  $tables -w 1 -I "${requests[@]}" && $tables -w 1 -I "${replies[@]}" || exit 0
  kill -s CONT "$server"
  # It closes its connections just after its port, and gives no sign of that.
  soon is_closed "$port" && sleep 0.1
)

[[ ! $1 ]] || keep_previous
stop_pods "${PODS[@]:2}"
if [[ -f $manifest ]]; then stop_unheard || true; fi
stop_pods kube-apiserver
