# shellcheck shell=bash
# Starts etcd, the API server, the scheduler and the controller manager.

start_control_plane() {
  # In memory, so that etcd never waits for a disk that the image import keeps busy.
  mkdir "$HX_K8S_RUN/etcd"
  mount -t tmpfs -o mode=700 tmpfs "$HX_K8S_RUN/etcd"
  # A lone member still waits out an election.
  start etcd "$HX_K8S_BIN/etcd" --data-dir "$HX_K8S_RUN/etcd" --logger zap --heartbeat-interval 10 --election-timeout 100 \
    --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379

  touch "$HX_K8S_RUN/api-server/log"
  ln -s api-server/log "$HX_K8S_RUN/api-server.log"
  [ -z "${HX_CALLER:-}" ] || chown -R "$HX_CALLER" "$HX_K8S_RUN/api-server" "$HX_K8S_RUN"/*.kubeconfig
  # As the caller, so that a test may kill it.
  # shellcheck disable=SC2154
  "${as_caller[@]}" "$here/restart-api-server.sh"

  # A leader that loses its lease exits, and these have to outlast an API server restart.
  local options=(--kubeconfig "$HX_K8S_RUN/admin.kubeconfig" --leader-elect=false --secure-port 0)
  start scheduler "$HX_K8S_BIN/kube-scheduler" "${options[@]}"
  start controller-manager "$HX_K8S_BIN/kube-controller-manager" "${options[@]}" --kube-api-qps 200 --kube-api-burst 400 \
    --controllers job,garbagecollector,ttl-after-finished,resourcequota,podgc,namespace
}

# create_namespaces leaves an orphan, which goes once the garbage collector works. It is the last to start.
controllers_are_ready() {
  local left
  left=$(admin get configmap orphan --ignore-not-found --output name) && [ -z "$left" ]
}
