# shellcheck shell=bash disable=SC2154
# Keeps the settings on standard input, and the checksums of the files that were made from them.
set -euo pipefail
target=/var/lib/keelson/applied/$part
mkdir -p "${target%/*}"
umask 077
# It fails on a line that was cut short.
IFS= read -r settings
{ printf '%s\n' "$settings" && sha256sum "${files[@]}"; } >"${target%/*}/.new"
sync "${target%/*}/.new"
mv "${target%/*}/.new" "$target"
