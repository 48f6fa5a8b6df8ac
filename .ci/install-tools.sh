#!/usr/bin/env bash
# Installs what the checks need besides Rust and an engine. Each argument names one more program.
set -euo pipefail
# shellcheck source=images/engines/lib.sh
. "$(dirname "$0")/../images/engines/lib.sh"

tools=$cache/tools

# Installed, Debian's package would write to the system's git config.
unpack_git_lfs() {
  say "Unpacking git-lfs into $tools"
  local work
  work=$(mktemp -d)
  (cd "$work" && { apt-get download -qq git-lfs || { as_root apt-get update -qq && apt-get download -qq git-lfs; }; }) 2>"$cache/git-lfs.log" ||
    die "apt-get could not download git-lfs; see $cache/git-lfs.log"
  dpkg-deb --extract "$work"/git-lfs*.deb "$work"
  mv "$work/usr/bin/git-lfs" "$tools/bin/"
  rm -rf "$work"
}

copy_node_from_its_image() {
  local image=${NODE_IMAGE:-$(sed -n 's/^ARG NODE_IMAGE=//p' "$root/Containerfile")}
  say "Copying Node from $image into $tools"
  "$root/images/engines/with-podman.sh" podman run --rm --network none --log-driver none --entrypoint tar "$image" \
    -C /usr/local -c bin/node bin/npm lib/node_modules/npm | tar -x -C "$tools" ||
    die "the checks need Node 20.19 or 22.12 or newer. Put one on PATH, then try again."
}

mkdir -p "$tools/bin"
need_packages git:git curl:curl jq:jq shellcheck:shellcheck
for program in "$@"; do need_packages "$program:$program"; done
{ cargo fmt --version && cargo clippy --version; } >/dev/null 2>&1 || rustup component add rustfmt clippy
[ -x "$tools/bin/git-lfs" ] || unpack_git_lfs
# The linter needs a Node that can require a module, which Debian 12's cannot.
"$root/.ci/with-tools.sh" node -e 'process.exit(!process.features.require_module * 1)' 2>/dev/null || copy_node_from_its_image
if [ ! "$root/node_modules/.package-lock.json" -nt "$root/package-lock.json" ]; then
  say "Installing the TypeScript compiler, the linter and the browser driver"
  "$root/.ci/with-tools.sh" npm ci --prefix "$root" --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel error
fi
