#!/usr/bin/env bash
# Prints the table of docs/design/performance.md. Arguments choose groups of rows; see main.rs.
set -euo pipefail
# shellcheck source=images/engines/lib.sh
. "$(dirname "$0")/../../../images/engines/lib.sh"

need_packages git:git jq:jq /usr/bin/time:time
unset HX_TEST_BIN
cargo bench --quiet --locked --package hx --bench overhead -- "$@"
