# shellcheck shell=bash disable=SC2154
# Gives the node back the control plane that it had.
if [[ $restores ]]; then restore_previous; else start_pods; fi
systemctl start kubelet
