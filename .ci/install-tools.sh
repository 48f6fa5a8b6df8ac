#!/usr/bin/env bash
# Installs what the checks need besides Rust and an engine.
set -euo pipefail
# shellcheck source=images/engines/lib.sh
. "$(dirname "$0")/../images/engines/lib.sh"

need_packages git:git curl:curl jq:jq npm:npm shellcheck:shellcheck chromium:chromium
{ cargo fmt --version && cargo clippy --version; } >/dev/null 2>&1 || rustup component add rustfmt clippy
need_conda_packages "$cache/actionlint" actionlint
if [ ! "$root/node_modules/.package-lock.json" -nt "$root/package-lock.json" ]; then
  say "Installing the TypeScript compiler, the linter and the browser driver"
  npm ci --prefix "$root" --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel error
fi
