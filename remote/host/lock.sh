# shellcheck shell=bash
# lock HOLDER SECONDS: holds this host's lock for as long as a line arrives every SECONDS, and answers each.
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
echo "$1" >$file
echo held
while read -r -t "$2" _; do echo held; done
