#!/usr/bin/env bash
# Every static check, the quick ones first. Call it inside with-tools.sh.
set -euo pipefail
cd "$(dirname "$0")/.."

set -x
cargo fmt --all --check
find .ci examples images runner skills -name '*.sh' -exec shellcheck --external-sources .ci/run images/agent/pi images/agent/hx-install {} +
oxlint --deny-warnings --ignore-pattern target
tsc --strict
cargo clippy --quiet --locked --workspace --all-targets --test chaos --test install --test kubernetes --features hx/fuzz -- --deny warnings
