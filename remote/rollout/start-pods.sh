# shellcheck shell=bash
# Starts the pods that were stopped.
start_pods
systemctl start kubelet
