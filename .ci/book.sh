#!/usr/bin/env bash
# Builds the manual into target/book, and checks every link and anchor in it, the README and the changelog.
set -euo pipefail
# shellcheck source=images/engines/lib.sh
. "$(dirname "$0")/../images/engines/lib.sh"

need_conda_packages "$cache/book" mdbook=0.5 lychee
cd "$root"
book=${CARGO_TARGET_DIR:-$root/target}/book
# mdBook only warns of text that it took for an HTML tag, which the reader would then never see.
log=$("$cache/book/bin/mdbook" build docs --dest-dir "$book" 2>&1) || die "$log"
! grep WARN <<<"$log" || die "mdBook has warnings"
# The page for a wrong address links from the server's root.
"$cache/book/bin/lychee" --offline --include-fragments --no-progress --exclude-path '404\.html' "$book/**/*.html" README.md CHANGELOG.md
say "The manual is in $book/index.html"
