#!/usr/bin/env bash
# Runs a command against a private Docker daemon that holds the test image. Call it inside with-podman.sh.
set -euo pipefail
# shellcheck source=images/engines/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=images/engines/load-image.sh
. "$root/images/engines/load-image.sh"

[ $# -gt 0 ] || die "usage: $0 COMMAND..."
export HX_TEST_BACKEND=docker PATH=$PATH:/usr/sbin:/sbin
store=$cache/docker

load_image() {
  [ "$(docker image inspect --format '{{.Id}}' "$HX_TEST_IMAGE" 2>/dev/null)" != "sha256:$id" ] || return 0
  say "Loading $HX_TEST_IMAGE into Docker"
  save_image | docker load --quiet >/dev/null
}

start_daemon() {
  echo '{}' >"$run/daemon.json"
  # Docker has fixed paths too. Covering them keeps it away from the machine's config and containerd.
  # shellcheck disable=SC2016
  setsid setpriv --pdeathsig TERM unshare --mount --propagation slave sh -ec '
    for dir in /etc/docker /run/docker /run/containerd; do mkdir -p $dir; mount -t tmpfs tmpfs $dir; done
    exec dockerd "$@"' sh \
    --config-file "$run/daemon.json" --data-root "$store" --exec-root "$run/exec" --pidfile "$run/pid" \
    --host "$DOCKER_HOST" --group "$("${as_caller[@]}" id -g)" \
    --bridge none --iptables=false --ip-forward=false --oom-score-adjust 0 </dev/null >"$run/log" 2>&1 &
  daemon=$!
  wait_for dockerd answered_or_gone
  docker version >/dev/null || die "dockerd did not start"
}

answered_or_gone() { docker version || ! kill -0 "$daemon"; }

tear_down() {
  [ -z "${child:-}" ] || kill "$child" 2>/dev/null || true
  if [ -n "${daemon:-}" ]; then
    [ -n "${ready:-}" ] || tail -n 20 "$run/log" >&2
    # Left to itself, the daemon gives each container ten seconds to stop.
    { docker ps --all --quiet | xargs --no-run-if-empty docker rm --force --volumes; } >/dev/null 2>&1 || true
    kill "$daemon" 2>/dev/null || true
    wait "$daemon" || true
  fi
  rm -rf "$run"
}

need_packages dockerd:docker.io docker:docker.io
id=$(image_id)

# A daemon started with `--bridge none` deletes docker0, which would break the machine's own Docker.
if grep -q '^ *docker0:' /proc/net/dev; then
  say "Using this machine's own Docker"
  export DOCKER_HOST=${DOCKER_HOST:-unix:///var/run/docker.sock}
  if ! docker version >/dev/null 2>&1; then
    # A Docker that was only just installed has nobody in its group.
    become_root "$@"
    [ -z "${HX_CALLER:-}" ] || as_caller=(setpriv --reuid "${HX_CALLER%:*}" --regid "${HX_CALLER#*:}" --groups docker)
  fi
  load_image
  exec "${as_caller[@]}" "$@"
fi

become_root "$@"
lock_store "$store"
# Not under TMPDIR, because a socket's path must be short.
run=$(mktemp -d /tmp/hx-docker.XXXXXX)
on_exit tear_down
chmod 711 "$run"
export DOCKER_HOST=unix://$run/docker.sock
unset DOCKER_CONTEXT DOCKER_TLS_VERIFY

start_daemon
load_image
docker image prune --force >/dev/null
ready=1
run_child "${as_caller[@]}" "$@"
