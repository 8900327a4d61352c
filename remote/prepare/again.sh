# shellcheck shell=bash
# again COMMAND...: tries it five times. kubeadm's own five tries have no pause between them.
again() {
  local pause
  for pause in 1 2 4 8; do
    "$@" && return
    sleep $pause
  done
  "$@"
}
