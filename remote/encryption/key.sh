# shellcheck shell=bash
# key PATH OTHER: writes standard input to PATH. A different file that is there is left in place, or, if OTHER is
# "aside", kept under a name of its own: some backup may still need it.
set -euo pipefail
path=$1 other=$2
umask 077
mkdir -p "${path%/*}"
new=$(mktemp "${path%/*}/.key.XXXXXXXX")
trap 'rm -f "$new"' EXIT
IFS= read -r checksum
cat >"$new"
[[ $(sha256sum <"$new") == "$checksum "* ]] || { echo "only part of $path arrived" >&2 && exit 1; }
sync "$new"
if [[ -e $path ]]; then
  old=$(sha256sum <"$path")
  [[ $other == aside && $old != "$checksum "* ]] || exit 0
  ln -f "$path" "$path.${old::12}.old"
fi
mv "$new" "$path"
sync "${path%/*}"
