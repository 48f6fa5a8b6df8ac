#!/bin/sh
# Builds a static hx-entrypoint in the image's build. With `dependencies` it builds only those, from empty
# sources, so that they get a cached layer of their own.
set -eu
if [ -e shipped/hx-entrypoint ]; then
  # The engine's processor may be another than that of hx.
  shipped/hx-entrypoint --drain </dev/null && exec cp shipped/hx-entrypoint .
  if ! command -v cargo >/dev/null; then
    echo "The entrypoint in this hx does not run on $(uname -m). Take that processor's archive, or set the build argument RUST_IMAGE." >&2
    exit 1
  fi
fi
if [ "${1:-}" = dependencies ]; then
  sed -i 's/^members = .*/members = ["entrypoint"]/' Cargo.toml
  for manifest in entrypoint/*/Cargo.toml; do
    mkdir "${manifest%/*}/src"
    touch "${manifest%/*}/src/lib.rs"
  done
  mkdir entrypoint/src
  echo 'fn main() {}' >entrypoint/src/main.rs
fi
# Copied files keep their times, which can be older than the build of the empty sources.
find entrypoint -name '*.rs' -exec touch {} +
# Naming the target keeps the static flag away from procedural macros, which cannot be static.
target=$(rustc -vV | sed -n 's/^host: //p')
RUSTFLAGS='-C target-feature=+crt-static' cargo build --release --quiet --target "$target" --package hx-entrypoint
cp "target/$target/release/hx-entrypoint" .
