# shellcheck shell=bash disable=SC2154
# The unit is for the next boot. Reloading systemd now would cost more than the routes do.
systemctl --quiet --no-reload enable "$unit" && bash "$routes_script"
