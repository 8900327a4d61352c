# shellcheck shell=bash disable=SC2154
# Holds this host's lock for as long as a line arrives in every lease, and answers each.
set -u
# Not under /run/lock, where any user could take it first.
file=/run/keelson.lock
umask 077
exec 9>>$file || exit 1
# A run that was killed a moment ago may not have let go yet.
flock --wait 2 9
case $? in
  0) ;;
  1) echo "taken $(<$file)" && exit 0 ;;
  *) exit 1 ;;
esac
echo "$holder" >$file
echo held
while read -r -t "$lease_seconds" _; do echo held; done
