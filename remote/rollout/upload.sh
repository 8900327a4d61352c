# shellcheck shell=bash disable=SC2154
# Runs some of kubeadm's init phases.
for words in "${phases[@]}"; do
  # shellcheck disable=SC2086
  phase $words
done
