# shellcheck shell=bash
# containerd starts even when its CRI plugin does not.
serves_cri() { grep -qE '^io.containerd.grpc.v1 +cri .* ok' <(timeout 30 ctr plugins list); }

show_complaints() { journalctl --no-pager -o cat -n 200 -u containerd | grep -v 'level=info' | tail -n 8 | cut -c -400 || true; }
