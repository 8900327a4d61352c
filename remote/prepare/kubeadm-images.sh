# shellcheck shell=bash disable=SC2154
# Lists or pulls the images of the configuration on standard input.
PATH=${staged:+$staged:}$PATH
config=$(cat)
images() { kubeadm config images "$verb" --config /dev/stdin <<<"$config"; }
if [[ $verb == pull ]]; then again images; else images; fi
