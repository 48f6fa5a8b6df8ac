#!/usr/bin/env bash
# Runs a command with maturin and uv on PATH. They are installed into a folder of their own, with pip.
set -euo pipefail
# shellcheck source=images/engines/lib.sh
. "$(dirname "$0")/../images/engines/lib.sh"

maturin=$(grep -o 'maturin==[0-9.]*' "$root/runner/pyproject.toml")
tools=$cache/python-tools/${maturin#*==}
if [ ! -e "$tools/installed" ]; then
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
  say "Installing maturin and uv into $tools"
  python3 -m venv --clear "$tools"
  "$tools/bin/pip" install --quiet --disable-pip-version-check "$maturin" uv
  touch "$tools/installed"
fi
PATH=$tools/bin:$PATH exec "$@"
