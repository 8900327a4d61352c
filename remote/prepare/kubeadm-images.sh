# shellcheck shell=bash disable=SC2154
# Lists or pulls the images of the configuration on standard input.
PATH=${staged:+$staged:}$PATH
kubeadm config images "$verb" --config /dev/stdin
