# shellcheck shell=bash
# Joins standard input and output to the Unix socket $1, after one line that says so.
# perl and python3 come first, because they can connect before they print that line.
if [ ! -S "$1" ]; then
  echo "there is no such socket" >&2
  exit 1
fi

if perl -MSocket -e1 2>/dev/null; then
  # shellcheck disable=SC2016
  exec perl -MSocket -e '
    socket(S, AF_UNIX, SOCK_STREAM, 0) && connect(S, pack_sockaddr_un($ARGV[0])) or die "$!\n";
    sub copy {
      my ($from, $to) = @_;
      while (sysread($from, my $data, 65536)) {
        substr($data, 0, syswrite($to, $data) || return, "") while length $data;
      }
    }
    syswrite(STDOUT, "connected\n");
    defined(my $writer = fork) or die "$!\n";
    if (!$writer) { copy(\*STDIN, \*S); shutdown(S, 1); exit }
    copy(\*S, \*STDOUT);
    kill "TERM", $writer;
  ' -- "$1"
fi

if command -v python3 >/dev/null; then
  exec python3 -I -c '
import os, socket, sys, threading
peer = socket.socket(socket.AF_UNIX)
try:
    peer.connect(sys.argv[1])
except OSError as error:
    sys.exit(error.strerror or str(error))
def send():
    for data in iter(lambda: os.read(0, 65536), b""):
        peer.sendall(data)
    peer.shutdown(socket.SHUT_WR)
print("connected", flush=True)
threading.Thread(target=send, daemon=True).start()
for data in iter(lambda: peer.recv(65536), b""):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
os._exit(0)
' "$1"
fi

if command -v socat >/dev/null; then
  escaped=
  for ((i = 0; i < ${#1}; i++)); do
    [[ ${1:i:1} == [[:alnum:]] ]] || escaped+=\\
    escaped+=${1:i:1}
  done
  echo connected
  exec socat -t 5 - "UNIX-CONNECT:$escaped"
fi

if command -v nc >/dev/null; then
  # OpenBSD's nc passes the end of its input on only with -N, which Nmap's does not have.
  flags=-U
  [[ $(nc -h 2>&1) != *$'\t-N'* ]] || flags=-NU
  echo connected
  exec nc "$flags" "$1"
fi

echo "sshd does not forward to it, and the host has none of socat, nc, python3 and perl; install one" >&2
exit 1
