# shellcheck shell=bash disable=SC2154
# Adds rules to the firewall, now and for good.
put_files
# Only a new policy needs a reload, which drops the rules that nobody made permanent.
((${#replaced[@]} == 0)) || firewall-cmd --reload || { undo && exit 1; }
for rule in "${rules[@]}"; do
  read -ra words <<<"$rule"
  "$program" "${words[@]}"
  [[ $program == ufw ]] || "$program" --permanent "${words[@]}"
done
