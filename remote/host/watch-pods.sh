# shellcheck shell=bash
# Prints the name of the first static pod, or of the kubelet, that keeps crashing. Ends when its input does.
shopt -s nullglob
declare -A first counted runs new
last_crash='' crashes=0 round=0 excused=''

has_bad_flag() { grep -qsE '^[^ ]+ std(err|out) F (Error: (unknown flag|invalid argument)|flag provided but not defined)' "$1"; }

# Asking systemd every round would cost more than all the rest.
kubelet_runs() {
  local processes
  for processes in /sys/fs/cgroup/{,systemd/}system.slice/kubelet.service/cgroup.proc[s]; do read -r _ <"$processes" && return; done
  return 1
} 2>/dev/null

while :; do
  # The kubelet numbers a container's logs by its restarts.
  for folder in /var/log/pods/kube-system_*/{etcd,kube-apiserver,kube-controller-manager,kube-scheduler}/; do
    latest=-1
    for log in "$folder"*.log; do
      number=${log##*/} number=${number%.log}
      ((number <= latest)) || latest=$number
    done
    [[ ${first[$folder]:-} ]] || first[$folder]=$((round == 0 && latest > 0 ? latest : 0)) new[$folder]=$round
    # A run from before the last boot did not crash, nor did one that a kubelet's restart kept from starting.
    for log in "$folder"*.log; do
      number=${log##*/} number=${number%.log}
      if ((number >= ${first[$folder]})) && [[ -s $log && $log -nt /run/systemd/system && ! ${counted[$log]:-} ]]; then
        counted[$log]=1
        # Once, for the minute in which containerd keeps the name of a pod whose start was cut short.
        if [[ $folder == */kube-apiserver/ && ${runs[$folder]:-} && ! $excused ]] && ! grep -qsx etcd /proc/[0-9]*/comm /dev/null; then
          excused=yes
        else
          runs[$folder]=$((${runs[$folder]:-0} + 1))
        fi
      fi
    done
    # An API server may give up once while it waits for etcd, and the others when they lose an election. A bad flag
    # never gets better, but a pod that was there before this watch may be about to lose it.
    if ((${runs[$folder]:-0} > 2)) || { ((${new[$folder]} > 0 && latest >= 0)) && has_bad_flag "$folder$latest.log"; }; then
      folder=${folder%/}
      echo "${folder##*/}"
      exit
    fi
  done
  # Before kubeadm has configured it, the kubelet crashes by design.
  if ((round > 1)) && [[ -f /var/lib/kubelet/config.yaml ]] && ! kubelet_runs; then
    state=$(systemctl show kubelet --property SubState,ExecMainStartTimestampMonotonic)
    if [[ $state == *auto-restart* && $state != "$last_crash" ]]; then
      last_crash=$state
      if ((++crashes >= 2)); then echo kubelet && exit; fi
    fi
  fi
  ((++round))
  read -r -t 2 _
  (($? > 128)) || exit 0
done
