# shellcheck shell=bash
# receive FILE: keeps the backup on standard input, if it is whole. It is silent about one that is not.
set -euo pipefail
umask 077
mkdir -p "${1%/*}"
trap 'rm -f "$1.new"' EXIT
cat >"$1.new"
listed=$(tar -xOf "$1.new" SHA256SUMS 2>/dev/null)
[[ $listed == *"$(tar -xOf "$1.new" snapshot.db | sha256sum | cut -d' ' -f1)  snapshot.db" ]]
sync "$1.new"
mv "$1.new" "$1"
