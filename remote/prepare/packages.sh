# shellcheck shell=bash disable=SC2154
# Installs packages.
if [[ -f $incoming/proxy.env ]]; then
  set -a
  # shellcheck source=/dev/null
  source "$incoming/proxy.env"
  set +a
fi

# A new machine is often busy with its unattended upgrades. Some of the locks have no option to wait for them.
patiently() {
  local status
  while true; do
    status=0
    "$@" &>"$incoming/attempt" || status=$?
    if ((status == 0 || SECONDS > 900)) || ! grep -qiE 'could not get lock|transaction lock' "$incoming/attempt"; then break; fi
    sleep 3
  done
  cat "$incoming/attempt"
  return $status
}

install_all() {
  export LC_ALL=C
  case $manager in
    apt-get)
      # One broken source need not matter. A package that cannot be found fails below.
      patiently apt-get update -q || true
      # needrestart would restart other services.
      DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 patiently apt-get install -qy --no-install-recommends --no-remove "$@"
      ;;
    dnf) patiently dnf install -y --setopt=install_weak_deps=False --setopt=exit_on_lock=False "$@" ;;
    zypper) ZYPP_LOCK_TIMEOUT=900 zypper --non-interactive install --no-recommends "$@" ;;
  esac
}

# Into a file, so that a broken connection cannot stop the package manager halfway.
status=0
(
  trap - PIPE
  install_all "${packages[@]}"
) </dev/null &>"$incoming/log" 9>&- || status=$?
tail -n 200 "$incoming/log"
exit $status
