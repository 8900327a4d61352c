#!/bin/bash
# Stands in for getenforce, getsebool and setsebool, as ROOT/usr/local/sbin/NAME. It enforces nothing.
set -eu
root=${0%/usr/local/sbin/*}
case "${0##*/} $*" in
  'getenforce ') cat "$root/mode" ;;
  'getsebool haproxy_connect_any') state=$(<"$root/boolean") && echo "$1 --> $state" ;;
  'setsebool -P haproxy_connect_any on')
    echo on >"$root/boolean"
    echo "$2=1" >"$root/var/lib/selinux/targeted/active/booleans.local"
    ;;
  *) exit 1 ;;
esac
