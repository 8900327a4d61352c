# shellcheck shell=bash disable=SC2154
# The start of every script that prepares a host. The folder `incoming` has what was uploaded for it.
set -euo pipefail
shopt -s nullglob globstar
# Once begun, it goes on to its end without the connection.
trap '' HUP PIPE
backup=/var/lib/keelson/backup replaced=() copies=()
mkdir -p "$incoming"
exec 9>"${incoming%.*}-lock"
flock 9
trap 'rm -rf "$incoming"' EXIT
for folder in "${incoming%.*}".*; do [[ $folder == "$incoming" ]] || rm -rf "$folder"; done

# keep FILE: backs it up. The copy under its own name is the last one that Keelson did not write.
keep() {
  local copy=$backup$1
  install -dm700 $backup
  mkdir -p "${copy%/*}"
  if [[ ! -f $1 ]]; then
    [[ ! -e $copy ]] || mv --backup=numbered "$copy" "$copy.old"
    copy=
  elif grep -qa 'Written by Keelson' <(head -c 100 "$1"); then
    copy+=.previous
    cp -pL --remove-destination "$1" "$copy"
  else
    cp -pL --backup=numbered "$1" "$copy"
  fi
  [[ ! $copy ]] || sync "$copy"
  replaced+=("$1") copies+=("$copy")
}

# A copy that is made in the target's folder gets that folder's SELinux label.
replace() {
  local target=$2
  [[ ! -f $target ]] || target=$(readlink -f "$target")
  # The `install -D` of uutils before 0.9 puts an empty folder in the place of a linked one.
  (umask 022 && mkdir -p "${target%/*}")
  install -m "$(stat -c %a "$1")" "$1" "$target.keelson-new"
  sync "$target.keelson-new"
  mv -fT "$target.keelson-new" "$target"
  if command -v restorecon >/dev/null; then restorecon "$target"; fi
}

# put SOURCE TARGET
put() {
  keep "$2"
  replace "$1" "$2"
}

# Installs the uploaded files, which are laid out under root/ as they will be on the host.
put_files() {
  local file
  for file in "$incoming"/root/**; do
    if [[ -f $file ]]; then put "$file" "${file#"$incoming/root"}"; fi
  done
}

# Takes back all that `keep` was told of.
undo() {
  local index
  for index in "${!replaced[@]}"; do
    if [[ ${copies[index]} ]]; then replace "${copies[index]}" "${replaced[index]}"; else rm -f "${replaced[index]}"; fi
  done
}
