# shellcheck shell=bash
# Shared by the set-up scripts. Source it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/hx-dev
export root cache
mkdir -p "$cache"

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# Runs a command as root, asking before sudo. HX_ASSUME_YES=1 answers for a machine with no terminal.
as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
    return
  fi
  if [ "${HX_ASSUME_YES:-}" != 1 ]; then
    # Under `make --jobs`, only one step has standard input.
    { : </dev/tty; } 2>/dev/null || die "this needs root: $*. Run it yourself, or set HX_ASSUME_YES=1 to allow sudo."
    local answer
    read -r -p "Run 'sudo $*'? [y/N] " answer </dev/tty
    [[ $answer == [yY]* ]] || die "stopped before using sudo"
  fi
  sudo "$@"
}

# Takes COMMAND:PACKAGE pairs and installs the Debian packages whose command is missing.
# COMMAND may be an absolute path, for packages that put nothing on PATH.
need_packages() {
  local pair missing=()
  for pair in "$@"; do
    PATH=$PATH:/usr/sbin:/sbin command -v "${pair%%:*}" >/dev/null || missing+=("${pair#*:}")
  done
  [ ${#missing[@]} -eq 0 ] || install_packages "${missing[@]}"
}

install_packages() {
  command -v apt-get >/dev/null || die "install these with your package manager, then try again: $*"
  say "Installing with apt-get: $*"
  # Set-up steps run side by side, and apt takes one at a time.
  (
    flock 9
    as_root sh -c "{ apt-get update -qq; DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $*; } 2>&1" \
      >"$cache/apt.log"
  ) 9>"$cache/apt.lock" || die "apt-get failed; see $cache/apt.log"
}

# Takes a folder and packages, and installs them there from conda-forge unless that has been done.
need_conda_packages() {
  (
    flock 9
    [ ! -e "$1/installed" ] || exit 0
    command -v micromamba >/dev/null || die "these come from conda-forge: ${*:2}. Put micromamba on PATH, then try again."
    say "Installing into $1: ${*:2}"
    rm -rf "$1"
    micromamba create --quiet --yes --prefix "$1" --override-channels -c conda-forge "${@:2}" >&2
    touch "$1/installed"
  ) 9>"$cache/conda.lock"
}
