#!/usr/bin/env bash
# Installs what the tests need besides Rust and an engine. Each argument names one more program.
set -euo pipefail
# shellcheck source=images/engines/lib.sh
. "$(dirname "$0")/../images/engines/lib.sh"

tools=$cache/tools

# Installed, Debian's package would write to the system's git config.
unpack_git_lfs() {
  say "Unpacking git-lfs into $tools"
  local work
  work=$(mktemp -d)
  (cd "$work" && { apt-get download -qq git-lfs || { as_root apt-get update -qq && apt-get download -qq git-lfs; }; }) 2>"$cache/git-lfs.log" ||
    die "apt-get could not download git-lfs; see $cache/git-lfs.log"
  dpkg-deb --extract "$work"/git-lfs*.deb "$work"
  mv "$work/usr/bin/git-lfs" "$tools/bin/"
  rm -rf "$work"
}

mkdir -p "$tools/bin"
need_packages git:git curl:curl jq:jq node:nodejs
for program in "$@"; do need_packages "$program:$program"; done
[ -x "$tools/bin/git-lfs" ] || unpack_git_lfs
