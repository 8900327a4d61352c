# shellcheck shell=bash
# Arguments: PATH MODE SIZE, for each file. Standard input: their contents, end to end.
set -eu
hidden=
folders=()
trap '[ -z "$hidden" ] || rm -f -- "$hidden"' EXIT
while [ $# -gt 0 ]; do
  folder=${1%/*}/
  [ -d "$folder" ] || mkdir -p -- "$folder"
  hidden=$(mktemp -- "$folder.keelson.XXXXXXXX")
  dd of="$hidden" bs=64K count="$3" iflag=fullblock,count_bytes conv=fsync status=none
  size=$(stat -c %s -- "$hidden")
  if [ "$size" != "$3" ]; then
    echo "$1: only $size of $3 bytes arrived" >&2
    exit 1
  fi
  chmod "$2" -- "$hidden"
  mv -fT -- "$hidden" "$1"
  hidden=
  folders+=("$folder")
  shift 3
done
sync -- "${folders[@]}"
