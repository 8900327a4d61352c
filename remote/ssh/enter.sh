# shellcheck shell=bash
# Becomes root and runs $1. $2 is sudo's way to a password: -n or -S.
# This and receive.sh pass through the login shell, which may be fish or csh, as one line in single quotes.
# So each line ends a statement, and none has a single quote, a backslash or an exclamation mark.
[ "$EUID" = 0 ] || exec sudo "$2" -H -p "$0-wants-password" -- bash --norc -c "$1" "$0"
eval "$1"
