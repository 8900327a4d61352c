# shellcheck shell=bash
# One line for each path: its content in base64, or a dash if it does not exist.
set -eu
for path; do
  if [ -e "$path" ]; then
    base64 -w0 -- "$path"
    echo
  else
    echo -
  fi
done
