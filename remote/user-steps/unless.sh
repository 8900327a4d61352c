# shellcheck shell=bash
# The start of the scripts for users' own steps. Their first arguments are CLUSTER NODE ADDRESS.
export KEELSON_CLUSTER=$1 KEELSON_NODE=$2 KEELSON_ADDRESS=$3
shift 3

# Without pipefail, so that `... | grep -q` means what it seems to.
holds() { [[ $1 ]] && timeout -k 5 30 bash -ec "$1" </dev/null &>/dev/null 9>&-; }
