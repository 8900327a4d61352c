# shellcheck shell=bash disable=SC2154
# Keeps the first version of a file that an upload replaces.
[[ -f $file && ! -e $folder$file ]] || exit 0
mkdir -p "${folder%/*}" && (umask 077 && mkdir -p "$folder") && cp -a --parents -- "$file" "$folder"
