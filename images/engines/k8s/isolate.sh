# shellcheck shell=bash
# Gives the kubelet the machine it expects, inside the namespaces only.

isolate() {
  add_network
  cover_fixed_paths
  fake_kernel_settings
  fake_processors
}

# The kubelet wants an address and a default route. Both ends of the pair stay here, so they lead nowhere.
add_network() {
  ip link set lo up
  ip link add node type veth peer name node-peer
  ip address add 192.0.2.2/24 dev node
  ip link set node up
  ip link set node-peer up
  ip route add default dev node
}

# The kubelet and containerd write to these whatever their config says.
cover_fixed_paths() {
  local dir
  for dir in /run/containerd /run/netns /var/lib/kubelet /var/lib/cni /var/log; do
    mkdir -p "$dir"
    mount -t tmpfs tmpfs "$dir"
  done
}

# The kubelet would set these for the whole machine, unless it reads the values that it wants.
fake_kernel_settings() {
  local setting file
  mount --bind -o ro /proc/sys /proc/sys
  for setting in kernel/panic=10 kernel/panic_on_oops=1 kernel/keys/root_maxkeys=1000000 \
    kernel/keys/root_maxbytes=25000000 vm/overcommit_memory=1 vm/panic_on_oom=0; do
    file=$(mktemp "$HX_K8S_RUN/setting.XXXXXX")
    echo "${setting#*=}" >"$file"
    chmod 644 "$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
  done
}

# The kubelet counts these folders. Test pods mostly wait, so a small machine can run many at once.
fake_processors() {
  local node=/sys/devices/system/node memory n
  [ -d "$node/node0" ] || return 0
  memory=$(cat "$node/node0/meminfo")
  mount -t tmpfs tmpfs "$node"
  for n in {0..31}; do
    mkdir -p "$node/node0/cpu$n/topology"
    echo "$n" >"$node/node0/cpu$n/topology/core_id"
    echo 0 >"$node/node0/cpu$n/topology/physical_package_id"
  done
  echo "$memory" >"$node/node0/meminfo"
  echo 0-31 >"$node/cpus"
  mount --bind "$node/cpus" /sys/devices/system/cpu/online
}
