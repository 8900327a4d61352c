# shellcheck shell=bash
# Joins standard input and output to HOST PORT, after one line that says so.
exec 3<>"/dev/tcp/$1/$2" || exit 1
echo connected
exec 4<&0
cat <&3 &
reader=$!
{
  cat <&4 >&3
  # bash cannot close half a socket, so an answer that is under way gets a while to arrive.
  read -r -t 5 <> <(:)
  kill "$reader"
} >/dev/null 2>&1 &
writer=$!
wait "$reader"
code=$?
kill "$writer" 2>/dev/null
[ "$code" -gt 128 ] || exit "$code"
