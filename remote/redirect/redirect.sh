#!/bin/bash
# Written by Keelson. redirect add|remove CHAIN ENDPOINT PORT ADDRESS:PORT: sends this host's own
# connections to the endpoint to one API server instead. A name is resolved each time the rules are added.
set -euo pipefail
verb=$1 chain=$2 endpoint=$3 port=$4 server=$5
if [[ $server == \[* ]]; then program=ip6tables database=ahostsv6; else program=iptables database=ahostsv4; fi
nat() { $program -w -t nat "$@"; }

for hook in OUTPUT POSTROUTING; do
  while nat -D $hook -j "$chain-${hook::3}" 2>/dev/null; do :; done
  if nat -F "$chain-${hook::3}" 2>/dev/null; then nat -X "$chain-${hook::3}"; fi
done
[[ $verb == add ]] || exit 0

if [[ $endpoint == *[!0-9.]* && $endpoint != *:* ]]; then
  addresses=$(getent $database "$endpoint" | cut -d' ' -f1 | sort -u)
else
  addresses=$endpoint
fi
nat -N "$chain-OUT"
nat -N "$chain-POS"
for address in $addresses; do
  nat -A "$chain-OUT" -p tcp -d "$address" --dport "$port" -j DNAT --to-destination "$server"
  # Where the endpoint is a local route, the kernel has picked it as the source address too.
  nat -A "$chain-POS" -s "$address" -m conntrack --ctstate DNAT --ctorigdst "$address" -j MASQUERADE
done
nat -I POSTROUTING -j "$chain-POS"
nat -I OUTPUT -j "$chain-OUT"
