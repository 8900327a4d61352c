# shellcheck shell=bash
# Imports the archive of images on standard input.
ctr -n k8s.io images import - >/dev/null
