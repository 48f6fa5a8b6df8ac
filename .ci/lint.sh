#!/usr/bin/env bash
# Every static check, the quick ones first.
set -euo pipefail
# shellcheck source=images/engines/lib.sh
. "$(dirname "$0")/../images/engines/lib.sh"
cd "$root"

set -x
cargo fmt --all --check
find .ci examples images runner skills -name '*.sh' -exec shellcheck --external-sources .ci/run images/agent/pi {} +
node_modules/.bin/oxlint --deny-warnings --ignore-pattern target
node_modules/.bin/tsc --strict
"$cache/actionlint/bin/actionlint" examples/ci/github-actions.yml
cargo clippy --quiet --locked --workspace --all-targets --test kubernetes -- --deny warnings
