#!/bin/bash
# Written by Keelson. Lays the routes to other nodes' pods, and lets pods reach the world outside the cluster.
set -euo pipefail
table=/etc/keelson/network/routes
proto=75 # marks the routes as Keelson's
declare -A own laid

# Keelson and the unit both run this.
exec 9<"${table%/*}"
flock 9

while read -r _ _ _ address _; do own[${address%/*}]=1; done < <(ip -o address show)
while read -r range _ gateway _; do laid[$range]=$gateway; done < <(ip -4 route show proto $proto && ip -6 route show proto $proto)

batch='' ranges=()
while read -r kind range gateway; do
  if [[ $kind == pods ]]; then
    ranges+=("$range")
  elif [[ $kind == route && ! ${own[$gateway]:-} ]]; then
    [[ ${laid[$range]:-} == "$gateway" ]] || batch+="route replace $range via $gateway proto $proto"$'\n'
    unset "laid[$range]"
  fi
done <$table
for range in "${!laid[@]}"; do batch+="route delete $range proto $proto"$'\n'; done
status=0
[[ ! $batch ]] || ip -force -batch - <<<"$batch" || status=$?

# rule PROGRAM TABLE CHAIN MATCH...
rule() {
  local spec=("${@:3}" -m comment --comment keelson-pods)
  "$1" -w -t "$2" -C "${spec[@]}" 2>/dev/null || "$1" -w -t "$2" -A "${spec[@]}"
}

for range in "${ranges[@]}"; do
  if [[ $range == *:* ]]; then program=ip6tables; else program=iptables; fi
  rule $program nat POSTROUTING -s "$range" ! -d "$range" -j MASQUERADE
  rule $program filter FORWARD -s "$range" -j ACCEPT
  rule $program filter FORWARD -d "$range" -j ACCEPT
done
exit $status
