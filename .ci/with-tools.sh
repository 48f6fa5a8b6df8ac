#!/usr/bin/env bash
# Runs a command with the programs from install-tools.sh and install-linters.sh on PATH.
set -euo pipefail
# shellcheck source=images/engines/lib.sh
. "$(dirname "$0")/../images/engines/lib.sh"
PATH=$cache/tools/bin:$root/node_modules/.bin:$PATH exec "$@"
