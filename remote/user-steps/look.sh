# shellcheck shell=bash disable=SC2154
# Prints a line for each step: "done", "needed", or bash's complaint.
set -- "${questions[@]}"
while (($# > 0)); do
  if [[ $1 == upload ]]; then
    [[ -f $2 && $(stat -Lc %a -- "$2")" "$(sha256sum <"$2") == "$3 "* ]] && echo "done" || echo needed
  elif ! complaint=$(bash -O extglob -nc "$2" 2>&1 && bash -O extglob -nc "$3" 2>&1); then
    echo "${complaint%%$'\n'*}"
  else
    holds "$3" && echo "done" || echo needed
  fi
  shift 3
done
