#!/usr/bin/env bash
# Installs what the checks need besides Rust and an engine.
set -euo pipefail
# shellcheck source=images/engines/lib.sh
. "$(dirname "$0")/../images/engines/lib.sh"

need_packages git:git curl:curl jq:jq shellcheck:shellcheck chromium:chromium
{ cargo fmt --version && cargo clippy --version; } >/dev/null 2>&1 || rustup component add rustfmt clippy
# Debian 12 has no actionlint, and its Node is too old for the linter and the browser driver.
need_conda_packages "$cache/tools" actionlint nodejs=22
# Debian's git-lfs would write to the system's git config.
need_conda_packages "$cache/git-lfs" git-lfs
ln -sf "$cache/git-lfs/bin/git-lfs" "$cache/tools/bin/"
if [ ! "$root/node_modules/.package-lock.json" -nt "$root/package-lock.json" ]; then
  say "Installing the TypeScript compiler, the linter and the browser driver"
  "$root/.ci/with-tools.sh" npm ci --prefix "$root" --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel error
fi
