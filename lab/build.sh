# shellcheck shell=bash
# Fetches the lab's parts and builds its image and volume. Each result is cached.

BASE_PACKAGES=systemd,systemd-sysv,dbus,openssh-server,sudo,iproute2,procps,kmod,ca-certificates,curl,socat,python3
BASE_PACKAGES+=,iptables,nftables,conntrack,haproxy,keepalived,busybox-static,catatonit

# debian FILE SUITE VARIANT PACKAGES [OPTION...]
debian() {
  [[ -f $CACHE/parts/$1 ]] && return
  say "fetching $1 from Debian $2"
  # mmdebstrap does not read this machine's apt settings, which say how old an index may be.
  mmdebstrap --quiet --format=tar --variant="$3" --include="$4" --aptopt=<(apt-config dump Acquire::Check-{Date,Valid-Until}) \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt=force-unsafe-io \
    "${@:5}" "$2" "$CACHE/parts/$1.new"
  mv "$CACHE/parts/$1.new" "$CACHE/parts/$1"
}

# download URL FILE: checked against the SHA-256 that is published beside it.
download() {
  curl -fsSL --retry 3 "$1" -o "$2"
  echo "$(curl -fsSL --retry 3 "$1.sha256" | cut -d' ' -f1)  $2" | sha256sum --check --quiet
}

# Leaves the binaries of one version in parts/kubernetes-VERSION.
fetch_kubernetes() {
  local target=$CACHE/parts/kubernetes-$1 program dns
  local programs=(kubeadm kubelet kubectl kube-apiserver kube-controller-manager kube-scheduler kube-proxy)
  [[ -d $target ]] && return
  say "fetching Kubernetes $1"
  rm -rf "$target".{new,env}
  mkdir -p "$target.new"
  if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$target.env" --override-channels -c conda-forge \
      "kubernetes-server=$1" "kubernetes-client=$1" coredns >&2 || die "conda-forge has no Kubernetes $1"
    for program in "${programs[@]}" coredns; do cp -L "$target.env/bin/$program" "$target.new"; done
    rm -rf "$target.env"
  else
    for program in "${programs[@]}"; do
      download "https://dl.k8s.io/release/v$1/bin/linux/amd64/$program" "$target.new/$program"
    done
    chmod +x "$target.new"/*
    dns=$("$target.new/kubeadm" config images list --kubernetes-version "v$1" | sed -n 's|.*/coredns:v||p')
    download "https://github.com/coredns/coredns/releases/download/v$dns/coredns_${dns}_linux_amd64.tgz" "$target.new/dns.tgz"
    tar -C "$target.new" -xzf "$target.new/dns.tgz" && rm "$target.new/dns.tgz"
  fi
  mv "$target.new" "$target"
}

# Changes whenever the image or the volume would come out differently.
recipe() { cat "$LAB"/{common.sh,build.sh,image/*} | sha256sum | cut -c1-16; }

# import_image NAME FILE
import_image() {
  docker import -c "LABEL recipe=$(recipe)" -c 'ENV container=docker PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin' \
    -c 'ENTRYPOINT ["/lab/seed/boot"]' "$CACHE/parts/$2" "$1" >/dev/null
}

build_images() {
  [[ $(docker image inspect --format '{{index .Config.Labels "recipe"}}' "$NAME" 2>/dev/null) == "$(recipe)" ]] && return
  down
  docker volume rm --force "$NAME" >/dev/null
  docker image rm --force "$NAME" "$NAME-current" &>/dev/null || true
  debian base.tar bookworm minbase "$BASE_PACKAGES" &
  local jobs=($!)
  debian current.tar trixie minbase "$BASE_PACKAGES,e2fsprogs" &
  jobs+=($!)
  debian runtime.tar bookworm extract containerd,runc,containernetworking-plugins,docker-registry &
  jobs+=($!)
  debian newest.tar "$NEWEST" extract containerd,runc,containernetworking-plugins,sudo-rs,rust-coreutils &
  jobs+=($!)
  # Debian 12's etcd is 3.4. Debian 13's 3.5 runs on Debian 12's C library.
  debian etcd.tar trixie extract etcd-server,etcd-client &
  wait_all "${jobs[@]}" $!
  import_image "$NAME-current" current.tar
  import_image "$NAME" base.tar
}

build() {
  local version
  [[ $(uname -sm) == "Linux x86_64" ]] || die "the lab needs Linux on x86-64"
  "$LAB/../scripts/setup" lab
  mkdir -p "$CACHE/parts"
  build_images
  for version in "$@"; do fetch_kubernetes "$version"; done
  workbench /src/image/seed "$ETCD_TAG" "$@" </dev/null
}
