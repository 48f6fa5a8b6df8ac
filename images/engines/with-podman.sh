#!/usr/bin/env bash
# Runs a command with a Podman that works on this machine, installing it if it is missing.
set -euo pipefail
# shellcheck source=images/engines/lib.sh
. "$(dirname "$0")/lib.sh"

if ! command -v podman >/dev/null; then
  need_packages podman:podman runc:runc newuidmap:uidmap slirp4netns:slirp4netns iptables:iptables \
    /usr/lib/podman/netavark:netavark /usr/lib/podman/aardvark-dns:aardvark-dns
  # Its first start settles on a network backend, and warns about the one that it does not take.
  podman network ls >/dev/null 2>&1 || true
fi

# crun refuses hybrid cgroups, and Podman's default ulimits can be above a sandbox's hard limits.
if [ -z "${CONTAINERS_CONF:-}" ] && [ "$(uname)" = Linux ] && [ ! -e /sys/fs/cgroup/cgroup.controllers ]; then
  need_packages runc:runc
  export CONTAINERS_CONF=$cache/containers.conf
  printf '%s\n' '[engine]' 'runtime = "runc"' '[containers]' \
    'default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]' >"$CONTAINERS_CONF.$$"
  mv "$CONTAINERS_CONF.$$" "$CONTAINERS_CONF"
fi

exec "$@"
