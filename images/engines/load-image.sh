# shellcheck shell=bash
# Shared by the scripts that load the test image into an engine of their own. Source it after lib.sh.

export HX_TEST_IMAGE=${HX_TEST_IMAGE:-localhost/hx-agent}

# Starts the calling script again as root. The environment is kept for the caller's command.
become_root() {
  [ "$(id -u)" != 0 ] || return 0
  as_root --preserve-env env "HOME=$HOME" "PATH=$PATH:/usr/sbin:/sbin" "HX_CALLER=$(id -u):$(id -g)" "$0" "$@"
  exit
}

# A command prefix that undoes become_root.
as_caller=()
if [ -n "${HX_CALLER:-}" ] && [ "$(id -u)" = 0 ]; then
  as_caller=(setpriv --reuid "${HX_CALLER%:*}" --regid "${HX_CALLER#*:}" --init-groups)
fi

image_id() {
  "${as_caller[@]}" podman image inspect --format '{{.Id}}' "$HX_TEST_IMAGE" ||
    die "Podman has no image $HX_TEST_IMAGE. Build it first, or set HX_TEST_IMAGE."
}

save_image() { "${as_caller[@]}" podman save --quiet "$HX_TEST_IMAGE"; }

# An engine's store is kept between runs, so runs take turns. The lock is descriptor 9.
lock_store() {
  exec 9>"$1.lock"
  flock --nonblock 9 && return
  say "Waiting for another run that uses $1"
  flock 9
}

# Takes a description and a command, and repeats the command until it succeeds.
wait_for() {
  local what=$1 output deadline=$((SECONDS + 90))
  shift
  until output=$("$@" 2>&1); do
    [ "$SECONDS" -lt "$deadline" ] || die "timed out waiting for $what: $output"
    sleep 0.2
  done
}

# Runs a command in the background, where it cannot hold up a trap, but with its input and Ctrl-C intact.
run_child() {
  local status=0
  env --default-signal=INT,QUIT "$@" <&0 9>&- &
  child=$!
  wait "$child" || status=$?
  child=
  return "$status"
}

# Takes more unshare options and a command. When that command ends, the kernel ends all that it started.
run_contained() {
  run_child setpriv --pdeathsig KILL unshare --mount --pid --fork --kill-child --mount-proc "$@"
}

# Ends an interrupted run_contained. unshare returns only once its namespace is empty, so kill its child.
stop_contained() {
  [ -n "${child:-}" ] || return 0
  kill -KILL "$(pgrep -P "$child" || echo "$child")" 2>/dev/null || true
  wait "$child" 2>/dev/null || true
}

# Takes a function to call with the exit status, however the script ends. A second Ctrl-C does not cut it short.
on_exit() {
  # shellcheck disable=SC2064,SC2154
  trap "exit_status=\$?; trap '' INT TERM HUP; $1 \$exit_status" EXIT
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 143' TERM
}
