#!/bin/bash
# Written by Keelson. Answers one HTTP request on standard input with the readiness of the URL in $1.
# Nothing of the request is passed on, and nothing of the API server's reply.
set -u

# Closing with a request unread would reset the connection.
for _ in {1..64}; do
  IFS= read -r -t 3 -n 4096 line || break
  [[ -n ${line%$'\r'} ]] || break
done

code=$(curl --disable --silent --insecure --globoff --noproxy '*' --max-time 4 \
  --output /dev/null --write-out '%{http_code}' "$1")
case $code in
  # With anonymous requests turned off, 401 is all that an API server says.
  200 | 401) status='200 OK' ;;
  *) status='503 Service Unavailable' ;;
esac
printf 'HTTP/1.1 %s\r\nContent-Length: 0\r\nConnection: close\r\n\r\n' "$status"
