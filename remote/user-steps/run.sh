# shellcheck shell=bash disable=SC2154
# Runs a user's command, with its output in a log and on standard output. It goes on if the connection breaks, and a
# later run waits for it. Its record is written once it succeeds.

# The last word on standard error is the result, since every exit code may be the command's.
(umask 077 && mkdir -p "${stem%/*}") && exec 9>>"$stem.lock" && flock 9 || exit
if [[ $record && -e $stem.json && $(<"$stem.json") == *"$cluster_id"* ]] || holds "$unless"; then
  echo unchanged >&2
  exit
fi

: >"$stem.log" || exit
(
  trap : HUP
  timeout -k 10 "$seconds" bash -e -o pipefail -c "$command" </dev/null >>"$stem.log" 2>&1 9>&- || exit
  [[ ! $record ]] || { printf %s "$record" >"$stem.new" && sync "$stem.new" && mv "$stem.new" "$stem.json" && sync "${stem%/*}"; }
) &>/dev/null &
running=$!
tail -n +1 --pid $running -s 0.05 -f "$stem.log" 9>&-
wait $running || exit
if [[ $record ]] || holds "$unless"; then echo changed >&2; else echo unproven >&2; fi
