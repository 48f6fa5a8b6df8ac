# shellcheck shell=bash
# Starts containerd and the kubelet, and imports the images.

containerd_socket=$HX_K8S_RUN/containerd.sock

start_containerd() {
  # Any CNI config makes the node ready. Pods use the host's network, so no plugin is ever called.
  mkdir "$HX_K8S_RUN/cni"
  echo '{"cniVersion": "0.3.1", "name": "loopback", "type": "loopback"}' >"$HX_K8S_RUN/cni/loopback.conf"
  cat >"$HX_K8S_RUN/containerd.toml" <<END
version = 2
root = "$HX_K8S_STORE"
state = "$HX_K8S_RUN/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[grpc]
address = "$containerd_socket"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/hx-pause:latest"
restrict_oom_score_adj = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "$HX_K8S_RUN/cni"
conf_dir = "$HX_K8S_RUN/cni"
END
  start containerd containerd --config "$HX_K8S_RUN/containerd.toml"
}

# with-k8s.sh empties a store whose image is out of date, and then sends the image on descriptor 3.
import_images() {
  wait_for containerd test -S "$containerd_socket"
  [ ! -e "$HX_K8S_STORE/image-id" ] || return 0
  local import=(ctr --address "$containerd_socket" --namespace k8s.io images import)
  "${import[@]}" "$HX_K8S_PAUSE" >/dev/null
  "${import[@]}" - <&3 >/dev/null
  echo "$HX_K8S_IMAGE_ID" >"$HX_K8S_STORE/image-id"
}

start_kubelet() {
  cat >"$HX_K8S_RUN/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$containerd_socket
podLogsDir: $HX_K8S_RUN/pod-logs
volumePluginDir: $HX_K8S_RUN/volume-plugins
# Open, because only this network namespace can reach it.
address: 127.0.0.1
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
tlsCertFile: $HX_K8S_RUN/api-server/server.crt
tlsPrivateKeyFile: $HX_K8S_RUN/api-server/server.key
# The machine is not the kubelet's to manage.
cgroupsPerQOS: false
enforceNodeAllocatable: []
makeIPTablesUtilChains: false
failSwapOn: false
oomScoreAdj: 0
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 10Mi, nodefs.available: 10Mi}
resolvConf: ""
END
  start kubelet "$HX_K8S_BIN/kubelet" --config "$HX_K8S_RUN/kubelet.yaml" --root-dir "$HX_K8S_RUN/kubelet" \
    --kubeconfig "$HX_K8S_RUN/admin.kubeconfig" --hostname-override localhost
}

node_is_ready() {
  [ "$(admin get node localhost --output 'jsonpath={.status.conditions[?(@.type=="Ready")].status}')" = True ]
}
