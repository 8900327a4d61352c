# shellcheck shell=bash disable=SC2154
# The start of the scripts for users' own steps.
export KEELSON_CLUSTER=$cluster KEELSON_NODE=$node KEELSON_ADDRESS=$address

# Without pipefail, so that `... | grep -q` means what it seems to.
holds() { [[ $1 ]] && timeout -k 5 30 bash -ec "$1" </dev/null &>/dev/null 9>&-; }
