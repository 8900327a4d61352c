# shellcheck shell=bash
# upload PHASE...: each argument is one of kubeadm's init phases, with its words.
for words; do
  # shellcheck disable=SC2086
  phase $words
done
