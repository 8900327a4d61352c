# shellcheck shell=bash disable=SC2034
# Names and helpers that the lab's scripts share.

LAB=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
CACHE=${KEELSON_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/keelson-dev}/lab
RUN=$CACHE/run # the inventory, keys and ssh_config of the lab that is up
NAME=keelson-lab # the image, the volume, the network and the containers' prefix
BRIDGE=keelson0
NET=172.29.0
NET6=fd00:29:
DEFAULT_KUBERNETES=1.34.3
NEWEST=forky # the Debian suite that the current parts come from
# kubeadm picks etcd's flags by the image's tag, so the tag must be the true version.
ETCD_TAG=3.5.16-0

say() { echo "lab: $*" >&2; }

die() {
  say "$*"
  exit 1
}

# The last part of a host's addresses.
number_of() {
  case $1 in
    gw) echo 5 ;;
    mirror) echo 6 ;;
    lb2) echo 8 ;;
    lb1) echo 9 ;;
    lb) echo 10 ;;
    cp[1-9]) echo $((10 + ${1#cp})) ;;
    w[1-9] | w[1-9][0-9]) echo $((20 + ${1#w})) ;;
    *) die "no host can be called $1; use cp1 to cp9, w1 to w99, lb, lb1, lb2, mirror or gw" ;;
  esac
}

address_of() {
  local number
  number=$(number_of "$1") || exit
  echo "$NET.$number"
}

inside() { docker exec -i "$NAME-$1" "${@:2}"; }

over_ssh() { ssh -F "$RUN/ssh_config" "$(address_of "$1")" "${@:2}"; }

# A throw-away container with the lab's volume and no network. IMAGE names another image for it.
workbench() {
  docker run --rm -i --network none --cap-add SYS_ADMIN --security-opt apparmor=unconfined --security-opt seccomp=unconfined \
    -v "$NAME:/lab" -v "$LAB:/src:ro" -v "$CACHE/parts:/parts:ro" --entrypoint "$1" "${IMAGE:-$NAME}" "${@:2}"
}

# Waits for the given background jobs, and fails if one did.
wait_all() {
  local job
  for job in "$@"; do wait "$job"; done
}
