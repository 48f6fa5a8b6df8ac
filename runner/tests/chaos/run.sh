#!/usr/bin/env bash
# Runs the chaos suite's program with a small disk for each job that runs at a time. Call it inside with-podman.sh.
set -euo pipefail
# shellcheck source=images/engines/lib.sh
. "$(dirname "$0")/../../../images/engines/lib.sh"

work=$(mktemp -d)
disks=()
tear_down() {
  for disk in "${disks[@]}"; do as_root umount --lazy "$disk"; done
  rm -rf "$work"
}
trap tear_down EXIT

for number in $(seq "${RUST_TEST_THREADS:-4}"); do
  mkdir "$work/$number"
  as_root mount -t tmpfs -o "size=16m,uid=$(id -u),gid=$(id -g)" tmpfs "$work/$number"
  disks+=("$work/$number")
done
HX_CHAOS_DISKS=$(IFS=: && echo "${disks[*]}") "$1" --quiet --nocapture
