# shellcheck shell=bash disable=SC2154
# Stops a unit if it is there, and removes its files.
systemctl stop "$unit"
systemctl --quiet disable "$unit"
rm -rf -- "${paths[@]}"
! systemctl --quiet is-active "$unit"
