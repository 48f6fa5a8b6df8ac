#!/usr/bin/env bash
# Fuzzes our parsers for that many seconds. What breaks one is written to inputs/, where it is a test from then on.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=images/engines/lib.sh
. "$here/../../../images/engines/lib.sh"

need_packages g++:g++
mkdir -p "$cache/corpus"
RUSTC_WORKSPACE_WRAPPER=$here/instrument.sh cargo run --quiet --locked --package hx --example fuzz \
  --features fuzz,libfuzzer-sys/link_libfuzzer -- "$cache/corpus" "$here/inputs" \
  -artifact_prefix="$here/inputs/" -max_total_time="$1" -max_len=4096 -timeout=10 -print_final_stats=1 "${@:2}"
