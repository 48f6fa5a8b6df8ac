#!/usr/bin/env bash
# The first process in with-k8s.sh's namespaces: starts the cluster, then runs the command.
set -euo pipefail
# shellcheck source=images/engines/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=images/engines/load-image.sh
. "$root/images/engines/load-image.sh"

[ $$ = 1 ] || die "this changes mounts and routes, so only with-k8s.sh may start it"
here=$root/images/engines/k8s
run=$HX_K8S_RUN

# shellcheck source=images/engines/k8s/isolate.sh
. "$here/isolate.sh"
# shellcheck source=images/engines/k8s/credentials.sh
. "$here/credentials.sh"
# shellcheck source=images/engines/k8s/control-plane.sh
. "$here/control-plane.sh"
# shellcheck source=images/engines/k8s/node.sh
. "$here/node.sh"
# shellcheck source=images/engines/k8s/namespaces.sh
. "$here/namespaces.sh"

# Takes a log's name and a command. A session of its own keeps Ctrl-C from the command.
start() { setsid "${@:2}" </dev/null >>"$run/$1.log" 2>&1 3<&- & }

admin() { kubectl --kubeconfig "$run/admin.kubeconfig" "$@"; }

mkdir -m 755 "$run/bin"
ln -s "$HX_K8S_BIN/kubectl" "$run/bin/"
export PATH=$run/bin:$PATH:/usr/sbin:/sbin KUBECACHEDIR=$run/kubectl-cache

isolate
make_credentials
start_containerd
import_images &
importing=$!
exec 3<&-
start_control_plane
start_kubelet
create_namespaces
wait "$importing" || die "could not import $HX_TEST_IMAGE"
wait_for "the node" node_is_ready
wait_for "the controllers" controllers_are_ready

rm -rf "$KUBECACHEDIR"
unset KUBECACHEDIR
export KUBECONFIG=$run/hx-runner.kubeconfig HX_TEST_ADMIN_KUBECONFIG=$run/admin.kubeconfig
export HX_TEST_BACKEND=k8s HX_TEST_RESTART_API_SERVER=$here/restart-api-server.sh
run_child "${as_caller[@]}" "$@"
