# shellcheck shell=bash
# Marks where the real output begins, then reads a length and that many bytes of script, and no more.
export LC_ALL=C
echo "$0-output-begins" >&2
echo "$0-output-begins"
read -r keelson_size && IFS= read -r -N "$keelson_size" keelson_script || exit 125
eval "$keelson_script"
