# shellcheck shell=bash
# wake SERVER KUBECONFIG PODS: restarts a kubelet that uses the API server at SERVER, unless it has heard from it.
grep -qF "server: https://$1" "$2" || exit 0
# Only a pod from the API has dashes in its id. A restart would cut its start short, and containerd then keeps the
# sandbox's name taken for up to a minute.
if compgen -G "$3/*-*" >/dev/null; then exit 0; fi
systemctl restart kubelet
