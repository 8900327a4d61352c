# shellcheck shell=bash
# Output without this was cut short.
section end
