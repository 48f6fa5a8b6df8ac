#!/usr/bin/env bash
# Builds stand-ins for the official base images, for a machine that reaches packages but no image registry:
#   localhost/hx-base-debian  for debian:bookworm-slim
#   localhost/hx-base-build   for rust and node, from this machine's own toolchains
set -euo pipefail
# shellcheck source=images/engines/lib.sh
. "$(dirname "$0")/../engines/lib.sh"

# rustc would look for make's job server, and warn that it is not passed on.
unset MAKEFLAGS MFLAGS
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
bundle=/etc/ssl/certs/ca-certificates.crt

build_debian() {
  need_packages mmdebstrap:mmdebstrap
  say "Building a stand-in Debian base from this machine's apt sources"
  local sources=()
  for file in /etc/apt/sources.list.d/debian.sources /etc/apt/sources.list; do
    if grep -qs bookworm "$file"; then sources+=("$file"); fi
  done
  # The machine's CA bundle goes where update-ca-certificates keeps it, since a package proxy may need it.
  # shellcheck disable=SC2016
  mmdebstrap --quiet --variant=apt --include=ca-certificates \
    --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-include=/usr/share/doc/*/copyright' \
    --dpkgopt=force-unsafe-io \
    --customize-hook="upload $bundle /usr/local/share/ca-certificates/host.crt" \
    --customize-hook="upload $bundle $bundle" \
    bookworm "$work/root.tar" "${sources[@]}"
  podman import --quiet --change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' \
    --change "ENV NODE_EXTRA_CA_CERTS=$bundle" "$work/root.tar" localhost/hx-base-debian >/dev/null
  rm "$work/root.tar"
}

build_toolchains() {
  say "Building a stand-in for the Rust and Node images"
  local sysroot packages="gcc libc6-dev" npm_dir
  sysroot=$(rustc --print sysroot)
  mkdir -p "$work/local/bin" "$work/local/lib/node_modules" "$work/local/lib/rustlib"
  cp -L "$sysroot"/bin/{cargo,rustc,rustdoc} "$work/local/bin/"
  cp -a "$sysroot"/lib/lib* "$work/local/lib/"
  cp -a "$sysroot/lib/rustlib/$(rustc -vV | sed -n 's/^host: //p')" "$work/local/lib/rustlib/"
  # Node's own builds are self-contained and copy in a second. Debian's are not.
  npm_dir=$(dirname "$(realpath "$(command -v npm || echo /)")")/..
  if [ -d "$npm_dir/node_modules" ] && ! ldd "$(command -v node)" | grep -q libnode; then
    cp -L "$(command -v node)" "$work/local/bin/"
    cp -a "$npm_dir" "$work/local/lib/node_modules/npm"
    ln -s ../lib/node_modules/npm/bin/npm-cli.js "$work/local/bin/npm"
  else
    packages+=" npm"
  fi
  podman build --quiet --network host --layers=false --build-arg "PACKAGES=$packages" \
    -f "$root/images/offline-base/Containerfile" -t localhost/hx-base-build "$work" >/dev/null
}

podman image exists localhost/hx-base-debian || build_debian
podman image exists localhost/hx-base-build || build_toolchains
