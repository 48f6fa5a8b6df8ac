#!/usr/bin/env bash
# Runs a command against a one-node Kubernetes cluster that holds the test image. Call it inside with-podman.sh.
# The cluster and the command share private network, mount and process namespaces, so nothing outlives them.
set -euo pipefail
# shellcheck source=images/engines/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=images/engines/load-image.sh
. "$root/images/engines/load-image.sh"
# shellcheck source=images/engines/k8s/install.sh
. "$root/images/engines/k8s/install.sh"

[ $# -gt 0 ] || die "usage: $0 COMMAND..."

tear_down() {
  local status=$1 log task
  stop_contained
  # Control groups belong to no namespace, so those of killed containers stay behind.
  for task in "$run"/containerd/io.containerd.runtime.v2.task/k8s.io/*; do
    rmdir /sys/fs/cgroup/{,*/}k8s.io/"${task##*/}" 2>/dev/null || true
  done
  rmdir /sys/fs/cgroup/{,*/}k8s.io 2>/dev/null || true
  if [ "$status" != 0 ] && [ "$status" != 130 ]; then
    for log in "$run"/*.log; do
      [ -f "$log" ] || continue
      say "The end of ${log##*/}"
      tail -n 10 "$log" | cut -c -300 >&2
    done
  fi
  rm -rf "$run"
}

install_kubernetes
become_root "$@"
id="$HX_TEST_IMAGE $(image_id)"
store=$cache/containerd
lock_store "$store"
# Not under TMPDIR, because a socket's path must be short.
run=$(mktemp -d /tmp/hx-k8s.XXXXXX)
on_exit tear_down
chmod 711 "$run"

if [ "$(cat "$store/image-id" 2>/dev/null)" != "$id" ]; then
  say "Loading $HX_TEST_IMAGE into the node"
  rm -rf "$store"
  # Podman must stay outside the namespaces, so the image goes in through a pipe.
  exec 3< <(save_image)
fi

export HX_K8S_RUN=$run HX_K8S_STORE=$store HX_K8S_IMAGE_ID=$id HX_K8S_PAUSE=$pause_archive HX_K8S_BIN=$kubernetes/bin
run_contained --net "$root/images/engines/k8s/cluster.sh" "$@"
