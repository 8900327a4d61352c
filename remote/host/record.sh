# shellcheck shell=bash
# record PART FILE...: keeps the settings on standard input, and the checksums of the files that were made from them.
set -euo pipefail
target=/var/lib/keelson/applied/$1
shift
mkdir -p "${target%/*}"
umask 077
# It fails on a line that was cut short.
IFS= read -r settings
{ printf '%s\n' "$settings" && sha256sum "$@"; } >"${target%/*}/.new"
sync "${target%/*}/.new"
mv "${target%/*}/.new" "$target"
