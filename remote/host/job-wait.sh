# shellcheck shell=bash
# Returns once no job is running.
running=$(pid)
((running == 0)) || tail --pid "$running" -s 0.1 -f /dev/null
exit 0
