# shellcheck shell=bash disable=SC2154
# Writes a key file. One that it replaces is kept, because some backup may still need it.
set -euo pipefail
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
  [[ $sets_aside && $old != "$checksum "* ]] || exit 0
  ln -f "$path" "$path.${old::12}.old"
fi
mv "$new" "$path"
sync "${path%/*}"
