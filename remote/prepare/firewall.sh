# shellcheck shell=bash disable=SC2154
# firewall PROGRAM RULE...: each RULE is the words of one call of ufw or firewall-cmd.
program=$1
shift
put_files
# Only a new policy needs a reload, which drops the rules that nobody made permanent.
((${#replaced[@]} == 0)) || firewall-cmd --reload || { undo && exit 1; }
for rule; do
  read -ra words <<<"$rule"
  "$program" "${words[@]}"
  [[ $program == ufw ]] || "$program" --permanent "${words[@]}"
done
