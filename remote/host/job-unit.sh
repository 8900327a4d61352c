# shellcheck shell=bash
# The start of the scripts for jobs. The unit's name keeps a host to one job at a time.
set -uo pipefail
unit=keelson-job.service

pid() { systemctl show --property MainPID --value $unit; }
