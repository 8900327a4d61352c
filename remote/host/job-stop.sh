# shellcheck shell=bash disable=SC2154
# Stops the job, if one is running.
systemctl stop "$unit" 2>/dev/null
! systemctl is-active --quiet "$unit"
