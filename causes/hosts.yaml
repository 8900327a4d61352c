title: Hosts and the container runtime
causes:
  - id: swap-enabled
    summary: swap is on, and the kubelet will not start with it
    explanation: Newer kubeadm only warns about swap, but the kubelet still exits unless it is told to allow it.
    probe: /proc/swaps is read.
    command: swapon --show
    reading: It lists a device or file.
    fix: >-
      Let Keelson turn swap off with `prepare: {kernel: manage}`, or run `sudo swapoff -a` and remove it from fstab and
      zram. To keep swap, set `kubeadm.kubelet.failSwapOn: false`.
    signatures:
      - {weight: 100, line: "[ERROR Swap]"}
      - {weight: 100, line: "running with swap on is not supported & !WARNING Swap"}
      - {weight: 76, line: "[WARNING Swap]", with: [$kubelet-down]}
      - {weight: 45, line: $kubelet-down, without: [$done]}
      - {weight: 50, line: "[WARNING Swap]", with: ["$control-plane-wait | $unregistered"], without: [$done, kubelet is healthy after]}
      - {weight: 90, line: "assertion: ansible_swaptotal_mb"}

  - id: cgroup-driver-mismatch
    summary: the kubelet and the container runtime use different cgroup drivers
    explanation: >-
      With Docker the kubelet exits and says so. With containerd on cgroup v2, init may succeed, and then the static pods
      are stopped and recreated over and over with no error of their own.
    probe: containerd's live driver, read over CRI, is compared with the kubelet's.
    command: sudo containerd config dump | grep SystemdCgroup; sudo grep cgroupDriver /var/lib/kubelet/config.yaml
    reading: One says systemd and the other does not.
    fix: >-
      Let Keelson configure containerd with `prepare: {runtime: manage}`, or set `SystemdCgroup = true` in runc's options
      and restart containerd.
    signatures:
      - {weight: 100, line: "is different from docker cgroup driver | kubelet cgroup driver: & is different from"}
      - {weight: 95, line: "expected cgroupsPath to be of format | cgroup-parent for systemd cgroup should be a valid slice"}
      - {weight: 90, line: "cri-o configured with systemd cgroup manager, but did not receive slice | cgroupfs cgroup manager, but received systemd slice"}
      - {weight: 68, line: "detected cgroupfs as the Docker cgroup driver", with: [$kubelet-down]}
      - {weight: 70, line: "Pod sandbox changed, it will be killed", with: ["$pod-crash-loop | $refused | kube-apiserver | etcd"]}
      - {weight: 62, line: "received signal & shutting down & terminated", with: [$etcd, "$pod-crash-loop | $refused"]}
      - {weight: 40, line: "received signal & shutting down & osutil"}
      - {weight: 58, line: $pod-crash-loop}
      - {weight: 56, line: "$refused & $api", with: [$api-came-up], without: [$join, $upload-config]}
      - {weight: 50, line: "phase addon | phase mark-control-plane | phase bootstrap-token & $refused"}
      - {weight: 44, line: "was refused - did you specify & :6443"}
      - {weight: 46, line: $kubelet-down, without: [$done]}
      - {weight: 40, line: $components-down}
      - {weight: 31, line: $control-plane-wait, without: [$past-the-wait]}
      - {weight: 35, line: $unregistered}

  - id: cgroup-v1-unsupported
    summary: the host uses cgroup v1, which Kubernetes 1.35 and later refuse by default
    explanation: Earlier releases only warn that cgroup v1 is in maintenance. From 1.35, preflight fails and the kubelet exits.
    probe: The type of /sys/fs/cgroup is held against the Kubernetes version.
    command: stat -fc %T /sys/fs/cgroup
    reading: It prints tmpfs, not cgroup2fs.
    fix: >-
      Boot with `systemd.unified_cgroup_hierarchy=1`. Or set `kubeadm.kubelet.failCgroupV1: false` and have kubeadm
      ignore its SystemVerification check.
    signatures:
      - {weight: 100, line: "configured to not run on a host using cgroup v1"}
      - {weight: 100, line: "[ERROR SystemVerification] & cgroups v1 | cgroup v1"}
      - {weight: 85, line: "cgroups v1 support is deprecated | cgroup v1 support is deprecated & FailCgroupV1", without: [$done]}
      - {weight: 44, line: $kubelet-down, with: ["version: v1.35 | version: v1.36 | version: v1.37 | version: v1.38"], without: [$done]}

  - id: cri-plugin-disabled
    summary: containerd runs without its CRI plugin
    explanation: The configuration in Docker's containerd package disables the plugin. A mistake in the configuration also keeps it from loading.
    probe: The runtime is asked for its version over CRI.
    command: sudo ctr plugins ls | grep cri
    reading: The plugin is absent or in error. If it is ok, containerd is too old (`version-skew`).
    fix: >-
      Let Keelson configure containerd with `prepare: {runtime: manage}`, or take "cri" out of `disabled_plugins` in
      /etc/containerd/config.toml and restart containerd.
    signatures:
      - {weight: 75, line: "$cri-unknown-service | CRI v1 runtime API is not implemented | CRI v1 image API is not implemented"}
      - {weight: 95, line: "failed to load plugin & io.containerd.grpc.v1.cri | io.containerd.cri.v1"}
      - {weight: 90, line: "disabled_plugins = [cri]", with: ["$cri-unknown-service | [ERROR CRI]"]}
      - {weight: 50, line: "[ERROR CRI]"}

  - id: sandbox-image-mismatch
    summary: the runtime's own pause image cannot be pulled
    explanation: >-
      The runtime has its own setting for the pause image and ignores kubeadm's `imageRepository`. Every other image
      comes from the mirror, yet no pod starts. kubeadm's warning that the two differ is harmless on a host that is online.
    probe: containerd 1's live sandbox image must be on the host, or come from the cluster's image repository.
    command: sudo containerd config dump | grep -E 'sandbox(_image)? ='
    reading: It names another registry than the one that the other images come from.
    fix: >-
      Let Keelson configure containerd with `prepare: {runtime: manage}`, or set its sandbox image to the mirrored one
      and restart it.
    signatures:
      - {weight: 78, line: $sandbox-pull-failed}
      - {weight: 76, line: "RunPodSandbox | CreatePodSandbox | Failed to create sandbox for pod | creating pod sandbox & /pause: & pull | pinging | initializing source"}
      - {weight: 47, line: "detected that the sandbox image", with: [$control-plane-wait], without: [$kubelet-down, $done]}
      - {weight: 45, line: $components-down}
      - {weight: 32, line: $control-plane-wait, without: [$kubelet-down, $past-the-wait]}
      - {weight: 28, line: $node-unknown}

  - id: image-pull-failure
    summary: an image cannot be pulled
    explanation: >-
      The registry is blocked, the runtime's service has no proxy, or the mirror lacks the tag. A working curl or
      `docker pull` says nothing about containerd, which has its own settings.
    probe: None. The failure of a pull is read from its output.
    command: sudo kubeadm config images pull
    reading: The error says whether it is DNS, a timeout, a certificate or a missing tag.
    fix: >-
      Point `kubeadm.cluster.imageRepository` at a registry that the hosts reach, give containerd's service the proxy,
      or carry the images in with `keelson bundle`.
    signatures:
      - {weight: 100, line: "[ERROR ImagePull]"}
      - {weight: 78, line: "$pull-failed & !sandbox | WARNING ImagePull", with: ["$kubernetes | ErrImagePull | ImagePullBackOff"], without: [$sandbox-pull-failed]}
      - {weight: 64, line: "$pull-failed | failed pulling image & !WARNING ImagePull", with: ["$kubernetes | sandbox image"]}
      - {weight: 85, line: "$pull-failed & upgrade-health-check"}
      - {weight: 48, line: "[ERROR CreateJob]"}
      - {weight: 28, line: $control-plane-wait, without: [$kubelet-down, $past-the-wait]}

  - id: kernel-net-prereqs
    summary: the kernel is not set up to forward and filter pod traffic
    explanation: A missing file under /proc/sys/net/bridge means that br_netfilter is not loaded. A wrong value means that a sysctl is off.
    probe: Both values are read from /proc.
    command: sysctl net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables
    reading: One is missing or 0.
    fix: >-
      Let Keelson set them with `prepare: {kernel: manage}`, or run `sudo modprobe br_netfilter`, set both to 1, and
      record that in /etc/modules-load.d and /etc/sysctl.d. If modprobe does not find the module, install
      `kernel-modules-extra-$(uname -r)` on RHEL or `linux-modules-extra-$(uname -r)` on Ubuntu, or reboot into the kernel
      that is installed.
    signatures:
      - {weight: 100, line: "[ERROR FileContent--proc-sys-net"}
      - {weight: 90, line: "bridge-nf-call-ip | /ip_forward | /forwarding & contents are not set to 1 | does not exist & !WARNING FileContent"}
      - {weight: 85, line: "Failed to check br_netfilter"}
      - {weight: 75, line: "bridge-nf-call-ip & No such file or directory | unknown key"}
      - {weight: 70, line: "Module br_netfilter not found"}

  - id: leftover-state
    summary: the host holds files or processes from an earlier cluster
    explanation: >-
      An earlier attempt or an incomplete reset left manifests, certificates, etcd data or running pods. Ignoring the
      preflight errors mixes the old cluster with the new.
    probe: Kubernetes' directories and ports are listed, and any CA is compared with this cluster's.
    command: sudo ls /etc/kubernetes/manifests /etc/kubernetes/pki /var/lib/etcd; sudo ss -ltnp
    reading: Files exist, or Kubernetes' own programs hold the ports.
    fix: >-
      If the attempt was Keelson's, run `keelson resume`. To keep a running cluster, use `keelson apply --adopt`.
      Otherwise, once sure that the data is not needed, run `sudo kubeadm reset` on the host.
    signatures:
      - {weight: 100, line: $old-files}
      - {weight: 90, line: "/var/lib/etcd is not empty | /etc/kubernetes/manifests is not empty | /var/lib/kubelet is not empty & !WARNING Dir"}
      - {weight: 75, line: $component-ports-taken}
      - {weight: 55, line: $api-port-taken}
      - {weight: 90, line: "a kubeconfig file & exists already but has got the wrong"}
      - {weight: 70, line: "$unknown-authority & candidate authority certificate kubernetes"}
      - {weight: 50, line: "$unknown-authority & $api & !$registry | webhook"}
      - {weight: 70, line: "cluster ID mismatch", with: [$etcd]}
      - {weight: 75, line: "cni0 already has an IP address different from"}
      - {weight: 48, line: "[WARNING FileAvailable--etc-kubernetes | [WARNING DirAvailable--var-lib-etcd", with: [error execution phase]}
      - {weight: 54, line: $unregistered}

  - id: host-unreachable
    summary: the host cannot be reached over SSH
    explanation: Nothing is known about such a host, so Keelson does not assume that it is blank or gone.
    probe: An SSH connection is opened.
    command: ssh -v USER@HOST true
    reading: It shows whether the name, the connection, the host key or the login fails.
    fix: "Correct the node's `host` and `ssh` settings, or start the machine. If it is gone for good, set `state: absent`."
    signatures:
      - {weight: 70, line: "Failed to connect to the host via ssh", with: ["$kubernetes | kubespray"]}

  - id: no-privilege
    summary: the SSH user cannot become root
    explanation: kubeadm and the preparation of a host need root.
    probe: A command is run as root.
    command: ssh USER@HOST sudo -n true
    reading: sudo asks for a password or refuses.
    fix: Set `ssh.sudoPassword`, allow the user to use sudo, or set `ssh.user` to root.
    signatures:
      - {weight: 100, line: "[ERROR IsPrivilegedUser]"}

  - id: os-unsupported
    summary: the operating system is not one that Keelson can prepare
    explanation: Keelson needs Linux with systemd, a kernel that kubeadm accepts, and a package manager that it knows.
    probe: The kernel, architecture and init system are read.
    command: cat /etc/os-release; uname -srm
    reading: They name the distribution and the kernel.
    fix: "Use a supported system, or install the packages yourself and set `prepare: {packages: check, runtime: check}`."
    signatures:
      - {weight: 85, line: "[ERROR SystemVerification] & kernel release | unsupported operating system"}

  - id: host-too-small
    summary: the host has too few CPUs or too little memory
    explanation: kubeadm wants 2 CPUs and 1700 MB of memory on a control-plane host.
    probe: The CPU count and the memory are read.
    command: nproc; free -m
    reading: One is below the minimum.
    fix: Give the machine more, or make it a worker.
    signatures:
      - {weight: 100, line: "[ERROR NumCPU] | [ERROR Mem]"}

  - id: disk-space-low
    summary: the host is short of disk space
    explanation: On a nearly full disk the kubelet evicts pods and deletes images, and etcd cannot write.
    probe: The free space under /var/lib is read.
    command: df -h /var/lib/kubelet /var/lib/containerd /var/lib/etcd
    reading: A file system is more than 85% full.
    fix: Free space, or grow the file system.
    signatures:
      - {weight: 85, line: "no space left on device & /var/lib/etcd | /var/lib/containerd | /var/lib/kubelet | /etc/kubernetes & !inotify"}

  - id: port-in-use
    summary: another program holds a port that Kubernetes needs
    explanation: A node needs 10250. A control-plane node also needs the API server's port, 2379, 2380, 10257 and 10259.
    probe: The listeners on those ports are listed with their owners.
    command: sudo ss -ltnp
    reading: The owner is neither a proxy (`lb-port-conflict`) nor a part of an earlier cluster (`leftover-state`).
    fix: Stop the program, or move it to another port.
    signatures:
      - {weight: 50, line: "[ERROR Port-", without: [$old-files]}
      - {weight: 62, line: "bind: address already in use & :10250 | :10257 | :10259 | $etcd-port"}

  - id: missing-program
    summary: a program that is needed is not installed
    explanation: kubeadm and the kubelet call other programs, such as conntrack, iptables and mount.
    probe: Each program is looked for on root's PATH.
    command: sudo sh -c 'command -v PROGRAM'
    reading: It prints nothing.
    fix: "Install it, or let Keelson do so with `prepare: {packages: manage}`."
    signatures:
      - {weight: 100, line: "[ERROR FileExisting-"}
      - {weight: 90, line: "[ERROR KubeletVersion] & executable file not found"}

  - id: runtime-down
    summary: the container runtime does not answer
    explanation: containerd is stopped, fails at start, or listens on another socket than the one that is dialled.
    probe: The runtime is asked for its version.
    command: systemctl status containerd; sudo journalctl -u containerd -n 30
    reading: The service is not active. If it is, see `cri-plugin-disabled`.
    fix: "Correct what its journal names and start it, or let Keelson set it up with `prepare: {runtime: manage}`."
    signatures:
      - {weight: 72, line: "containerd.sock: connect: | crio.sock: connect: | cri-dockerd.sock: connect: & !permission denied", with: [$kubernetes]}
      - {weight: 45, line: "[ERROR CRI]", without: [$cri-unknown-service]}

  - id: selinux-blocking
    summary: SELinux denies the containers or the balancer access
    explanation: >-
      In enforcing mode and without the container policy, etcd and the API server cannot read their files. HAProxy
      cannot dial the API servers' port while the boolean haproxy_connect_any is off.
    probe: SELinux's mode and the container policy are looked up, and that boolean on the built-in balancer's hosts.
    command: getenforce; getsebool haproxy_connect_any; sudo ausearch -m avc -ts recent
    reading: The mode is Enforcing, and denials name a container, the kubelet, haproxy or keepalived.
    fix: >-
      For containers, install container-selinux and restore the labels with restorecon. For HAProxy, run
      `setsebool -P haproxy_connect_any on`. For the built-in balancer, `keelson apply` does that and mends keepalived's check.
    signatures:
      - {weight: 75, line: "avc: denied & comm=etcd | comm=kube & permissive=0"}
      - {weight: 75, line: "avc: denied & comm=haproxy & name_connect | name_bind & permissive=0"}

  - id: fapolicyd-blocking
    summary: fapolicyd keeps Kubernetes' programs from running
    explanation: fapolicyd trusts only packaged files, so CNI plugins and the programs in containers fail with "operation not permitted".
    probe: The service's state is read, and its rules are searched for /opt/cni.
    command: systemctl is-active fapolicyd; sudo ausearch -m fanotify -ts recent
    reading: It is active, and denials name files under /opt/cni, /run or /var/lib.
    fix: Add rules that allow /opt/cni, /run/containerd, /var/lib/containerd and /var/lib/kubelet, or stop fapolicyd.

  - id: duplicate-machine-id
    summary: two hosts have the same machine identity
    explanation: Clones keep their template's machine id, product UUID or MAC address. Two inventory entries may also be one machine.
    probe: The identities are compared across the hosts.
    command: cat /etc/machine-id; sudo cat /sys/class/dmi/id/product_uuid
    reading: Two hosts print the same value.
    fix: Check that each `host` is a different machine. On a clone, empty /etc/machine-id and reboot.
