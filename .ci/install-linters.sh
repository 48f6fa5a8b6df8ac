#!/usr/bin/env bash
# Installs the linters, the TypeScript compiler and the browser driver.
set -euo pipefail
# shellcheck source=images/engines/lib.sh
. "$(dirname "$0")/../images/engines/lib.sh"

tools=$cache/tools

copy_node_from_its_image() {
  local image=${NODE_IMAGE:-$(sed -n 's/^ARG NODE_IMAGE=//p' "$root/Containerfile")}
  say "Copying Node from $image into $tools"
  "$root/images/engines/with-podman.sh" podman run --rm --network none --log-driver none --entrypoint tar "$image" \
    -C /usr/local -c bin/node bin/npm lib/node_modules/npm | tar -x -C "$tools" ||
    die "the checks need Node 20.19 or 22.12 or newer. Put one on PATH, then try again."
}

mkdir -p "$tools/bin"
need_packages shellcheck:shellcheck
{ cargo fmt --version && cargo clippy --version; } >/dev/null 2>&1 || rustup component add rustfmt clippy
# The linter needs a Node that can require a module, which Debian 12's cannot.
"$root/.ci/with-tools.sh" node -e 'process.exit(!process.features.require_module * 1)' 2>/dev/null || copy_node_from_its_image
if [ ! "$root/node_modules/.package-lock.json" -nt "$root/package-lock.json" ]; then
  say "Installing the TypeScript compiler, the linter and the browser driver"
  "$root/.ci/with-tools.sh" npm ci --prefix "$root" --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel error
fi
