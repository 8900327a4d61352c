# shellcheck shell=bash disable=SC2153
# A file mirror and a real registry on the host `mirror`, with the lab's programs and images.

FILES_PORT=29080 REGISTRY_PORT=29500 # on this machine's loopback

# publish FILE SUM_FILE: stores standard input under upstream's name, with a checksum file beside it.
publish() {
  install -Dm644 /dev/stdin "$1"
  (cd "${1%/*}" && sha256sum "${1##*/}" >"$2")
}

# push_blob REPOSITORY FILE TYPE: prints its descriptor.
push_blob() {
  local digest place
  digest=sha256:$(sha256sum <"$2" | cut -d' ' -f1)
  place=$(curl -fsS -X POST -o /dev/null -w '%header{location}' "http://127.0.0.1:5000/v2/$1/blobs/uploads/")
  curl -fsS -T "$2" -H 'Content-Type: application/octet-stream' "$place&digest=$digest"
  printf '{"mediaType":"application/vnd.docker.%s","digest":"%s","size":%s}' "$3" "$digest" "$(stat -c %s "$2")"
}

# push_image REFERENCE FOLDER: FOLDER holds the archives that the seed packed.
push_image() {
  local path=${1#*/} name=${1##*/} type=application/vnd.docker.distribution.manifest.v2+json config layer
  local archive=$2/${name%:*}.tar work=/var/tmp/${name%:*}
  tar -xOf "$archive" config.json >"$work.json"
  tar -xOf "$archive" layer.tar | gzip -1 >"$work.tgz"
  config=$(push_blob "${path%:*}" "$work.json" container.image.v1+json)
  layer=$(push_blob "${path%:*}" "$work.tgz" image.rootfs.diff.tar.gzip)
  curl -fsS -X PUT -H "Content-Type: $type" "http://127.0.0.1:5000/v2/${path%:*}/manifests/${path##*:}" \
    --data-binary "{\"schemaVersion\":2,\"mediaType\":\"$type\",\"config\":$config,\"layers\":[$layer]}"
  rm "$work".{json,tgz}
}

# publish_runtime LAYERS CNI_VERSION NOTE: publishes a kind of host's programs, and writes their versions to NOTE.
publish_runtime() {
  local github=/lab/seed/mirror/files/github.com libraries=$1/base/lib/x86_64-linux-gnu program file versions=()
  for program in bin/containerd sbin/runc; do
    versions+=("$("$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$1/runtime/$program" --version | grep -oE '[0-9]+\.[0-9]+\.[0-9]+' | sed -n 1p)")
  done
  file=containerd-static-${versions[0]}-linux-amd64.tar.gz
  tar -C "$1/runtime" -c bin | gzip -1 | publish "$github/containerd/containerd/releases/download/v${versions[0]}/$file" "$file.sha256sum"
  publish "$github/opencontainers/runc/releases/download/v${versions[1]}/runc.amd64" runc.sha256sum <"$1/runtime/sbin/runc"
  file=cni-plugins-linux-amd64-v$2.tgz
  tar -C "$1/runtime/lib/cni" -c ./{bridge,host-local,loopback,portmap} | gzip -1 |
    publish "$github/containernetworking/plugins/releases/download/v$2/$file" "$file.sha256"
  echo "{containerd: ${versions[0]}, runc: ${versions[1]}, cniPlugins: $2}" >"$3"
}

# Runs on the mirror. What is slow to make stays in the lab's volume. /var/www is this lab's own copy of the files.
serve() {
  local kept=/lab/seed/mirror file seeded reference jobs
  mkdir -p $kept/registry /var/www
  # Debian's CNI plugins do not tell their version.
  [[ -f $kept/versions ]] || publish_runtime /lab/seed 1.1.1 $kept/versions
  [[ -f $kept/versions-current ]] || publish_runtime /lab/seed/current 1.9.1 $kept/versions-current
  cp -a $kept/files/. /var/www

  echo "{version: 0.1, http: {addr: ':5000'}, storage: {filesystem: {rootdirectory: $kept/registry}}}" >/etc/registry.yaml
  systemd-run --quiet --unit registry /usr/local/bin/docker-registry serve /etc/registry.yaml
  systemd-run --quiet --unit files /usr/bin/busybox httpd -f -p 80 -h /var/www
  timeout 30 sh -c 'until curl -fso /dev/null http://127.0.0.1:5000/v2/; do sleep 0.1; done'
  for seeded in /lab/seed/*/references; do
    seeded=${seeded%/*} jobs=()
    for file in "$seeded"/tools/local/bin/*; do
      publish "/var/www/dl.k8s.io/release/v${seeded##*/}/bin/linux/amd64/${file##*/}" "${file##*/}.sha256" <"$file"
    done
    [[ ! -f $kept/${seeded##*/}.done ]] || continue
    while read -r reference; do
      push_image "$reference" "$seeded/images" &
      jobs+=($!)
    done <"$seeded/references"
    wait_all "${jobs[@]}"
    touch "$kept/${seeded##*/}.done"
  done
  # shellcheck disable=SC2016
  printf '#!/bin/sh\nexec socat - "TCP:127.0.0.1:$1"\n' | install /dev/stdin /usr/local/bin/dial
}

# This machine may have no route to the lab, so it goes in through docker exec, for as long as the mirror runs.
forward() {
  local port
  for port in $FILES_PORT:80 $REGISTRY_PORT:5000; do
    # shellcheck disable=SC2016
    setsid --fork sh -c 'socat "TCP-LISTEN:$2,bind=127.0.0.1,reuseaddr,fork" "EXEC:docker exec -i $1 dial $3" &
      docker wait "$1"; kill $!' - "$NAME-mirror" "${port%:*}" "${port#*:}" </dev/null &>/dev/null
  done
  for port in $FILES_PORT $REGISTRY_PORT; do
    timeout 30 sh -c "until curl -so /dev/null --noproxy '*' http://127.0.0.1:$port/; do sleep 0.1; done" ||
      die "the mirror does not answer on 127.0.0.1:$port"
  done
}

# mirror_settings REGISTRY ARTIFACTS_EXTRA
mirror_settings() {
  local restricted='{restrict_oom_score_adj: true}' note=/lab/seed/mirror/versions
  sed '/^# From the mirror/,$d' "$RUN/cluster.yaml"
  cat <<EOF
# From the mirror.
artifacts: {mirror: "http://127.0.0.1:$FILES_PORT", cache: downloads$2}
registries: [{name: registry.k8s.io, mirrors: ["http://$1"]}]
EOF
  # A container has no CAP_SYS_RESOURCE. Each format of containerd's file passes over the other's name for the plugin.
  [[ $GUESTS ]] || echo "containerd: {plugins: {io.containerd.grpc.v1.cri: $restricted, io.containerd.cri.v1.runtime: $restricted}}"
  if [[ $GUESTS ]] || is_current cp1; then note+=-current; fi
  [[ ! $BARE$2 ]] || echo "versions: $(inside mirror cat "$note" </dev/null)"
}

mirror() {
  add mirror
  inside mirror bash -c "set -euo pipefail; shopt -s inherit_errexit
    $(declare -f publish publish_runtime push_blob push_image wait_all serve); serve" </dev/null
  forward
  mirror_settings "127.0.0.1:$REGISTRY_PORT" ", bundle: bundle.tar" >"$RUN/bundled.yaml"
  mirror_settings "$(address_of mirror):5000" "" >"$RUN/cluster.yaml.new"
  mv "$RUN/cluster.yaml.new" "$RUN/cluster.yaml"
}
