#!/usr/bin/env bash
# Checks the GitHub examples. Debian 12 has no actionlint, so this needs micromamba and is no part of `make test`.
set -euo pipefail
# shellcheck source=images/engines/lib.sh
. "$(dirname "$0")/../images/engines/lib.sh"

need_packages shellcheck:shellcheck
need_conda_packages "$cache/actionlint" actionlint
"$cache/actionlint/bin/actionlint" "$root"/examples/ci/github-*.yml
