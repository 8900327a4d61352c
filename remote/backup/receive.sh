# shellcheck shell=bash disable=SC2154
# Keeps the backup on standard input, if it is whole. It is silent about one that is not.
set -euo pipefail
umask 077
mkdir -p "${file%/*}"
trap 'rm -f "$file.new"' EXIT
cat >"$file.new"
listed=$(tar -xOf "$file.new" SHA256SUMS 2>/dev/null)
[[ $listed == *"$(tar -xOf "$file.new" snapshot.db | sha256sum | cut -d' ' -f1)  snapshot.db" ]]
sync "$file.new"
mv "$file.new" "$file"
