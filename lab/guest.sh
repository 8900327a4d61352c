# shellcheck shell=bash disable=SC2034
# Hosts with a kernel of their own: User-Mode Linux, in a container that only lends it an interface. It needs no KVM.

GUEST_PASSWORD=sesame-1234 # of the user ops, for sudo
GUEST_PACKAGES=systemd,systemd-sysv,systemd-resolved,systemd-zram-generator,udev,dbus,libpam-systemd,openssh-server,sudo,kmod
GUEST_PACKAGES+=,iproute2,procps,nftables,firewalld,network-manager,apt-utils,dnf,rpm,createrepo-c
GUEST_PACKAGES+=,netcat-openbsd,python3-configobj,python3-jinja2,python3-jsonpatch,python3-jsonschema,python3-requests,python3-yaml

# Debian's own build of User-Mode Linux has neither SMP nor netfilter, so this one is made from Debian's source package.
guest_kernel() (
  set -e
  local target words
  target=$CACHE/parts/kernel-$(sha256sum <"$LAB/guest/kernel.options" | cut -c1-16)
  echo "${target##*/}"
  [[ ! -d $target ]] || return 0
  debian linux.tar "$NEWEST" extract linux-source
  say "building the guests' kernel, which takes about a quarter of an hour"
  rm -rf "$CACHE"/parts/kernel-* && mkdir -p "$target.new/source"
  cd "$target.new/source"
  tar -xOf "$CACHE/parts/linux.tar" --wildcards './usr/src/linux-source-*.tar.xz' | tar -xJ --strip-components 1
  # The kubelet does not start on a processor with no clock speed.
  sed -i '/"model name/a seq_printf(m, "cpu MHz\\t\\t: 2000.000\\n");' arch/um/kernel/um_arch.c
  eval "words=($(<"$LAB/guest/kernel.options"))"
  printf 'CONFIG_%s\n' "${words[@]}" | sed '/=/!s/$/=y/' >../options
  export ARCH=um
  make -s KCONFIG_ALLCONFIG=../options allnoconfig >&2
  make -s -j"$(nproc)" linux modules >&2
  make -s INSTALL_MOD_PATH=.. DEPMOD=true modules_install >&2
  cp -L linux .config .. && cd .. && rm -rf source
  mv "$target.new" "$target"
)

build_guests() {
  local kernel
  "$LAB/../scripts/setup" guests
  kernel=$(guest_kernel)
  # iptables is left for Keelson to install, from a repository on the guest's own disk. Debian does not let cloud-init
  # be installed beside firewalld, so that is only fetched.
  # shellcheck disable=SC2016
  debian guest.tar trixie minbase "$GUEST_PACKAGES" --customize-hook='mkdir -p "$1/srv/debs/partial" &&
    APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get -qq --download-only -o "Dir::Cache::Archives=$1/srv/debs" install iptables &&
    cd "$1/srv" && APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get -qq download cloud-init'
  IMAGE=$NAME-current workbench /src/guest/disk "$kernel" "$GUEST_PASSWORD" </dev/null
}

start_guest() {
  local address deadline=$((SECONDS + 600))
  address=$(address_of "$1")
  docker rm --force "$NAME-$1" &>/dev/null
  docker run --detach --init --name "$NAME-$1" --hostname "$1" --label "$NAME" --network "$NAME" --ip "$address" \
    --cap-add={NET_ADMIN,NET_RAW,SYS_PTRACE} --security-opt={seccomp,apparmor}=unconfined --tmpfs /tmp:exec \
    -v "$NAME:/lab" -v "$LAB/guest/run:/run-guest:ro" --entrypoint /run-guest "$NAME-current" \
    "$address" "$(address_of gw)" "$(<"$RUN/id.pub")" >/dev/null
  inside "$1" cat /lab/seed/guest/host.pub </dev/null >"$RUN/keys/$1"
  until docker logs "$NAME-$1" 2>&1 | grep -a 'the guest is up' >/dev/null; do
    if ((SECONDS > deadline)) || ! inside "$1" true </dev/null; then die "$1 did not boot: $(docker logs --tail 30 "$NAME-$1" 2>&1)"; fi
    sleep 1
  done
}
