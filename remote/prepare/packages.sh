# shellcheck shell=bash disable=SC2154
# Installs packages.
if [[ -f $incoming/proxy.env ]]; then
  set -a
  # shellcheck source=/dev/null
  source "$incoming/proxy.env"
  set +a
fi

install_all() {
  case $manager in
    apt-get)
      # One broken source need not matter. A package that cannot be found fails below.
      apt-get update -q || true
      # A new machine is often busy with its unattended upgrades. needrestart would restart other services.
      DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
        apt-get install -qy --no-install-recommends --no-remove -o DPkg::Lock::Timeout=300 "$@"
      ;;
    dnf) dnf install -y --setopt=install_weak_deps=False "$@" ;;
    zypper) zypper --non-interactive install --no-recommends "$@" ;;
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
