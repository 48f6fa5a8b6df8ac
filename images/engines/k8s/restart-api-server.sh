#!/usr/bin/env bash
# Kills the test cluster's API server if it runs, starts it, and returns when it is ready.
set -euo pipefail
cd "${HX_K8S_RUN:?run this inside with-k8s.sh}/api-server"

# Tests that run at once take turns.
exec 9>lock
flock 9

if [ -e pid ]; then
  old=$(cat pid)
  kill -KILL "$old" 2>/dev/null || true
  while kill -0 "$old" 2>/dev/null; do sleep 0.05; done
fi

# No controller here makes service accounts or lifts a new node's taint, so those two plugins are off.
setsid "$HX_K8S_BIN/kube-apiserver" --etcd-servers http://127.0.0.1:2379 \
  --bind-address 127.0.0.1 --secure-port 6443 --tls-cert-file server.crt --tls-private-key-file server.key \
  --token-auth-file tokens.csv --authorization-mode RBAC \
  --enable-admission-plugins PodSecurity --disable-admission-plugins ServiceAccount,TaintNodesByCondition \
  --service-account-issuer https://127.0.0.1:6443 --service-account-key-file service-account.key \
  --service-account-signing-key-file service-account.key \
  --service-cluster-ip-range 198.51.100.0/24 --endpoint-reconciler-type none \
  --kubelet-preferred-address-types Hostname </dev/null >>log 2>&1 9>&- &
echo $! >pid

until curl --silent --fail --max-time 5 --noproxy '*' --cacert ca.crt https://127.0.0.1:6443/readyz >/dev/null; do
  if ! kill -0 $! 2>/dev/null || [ "$SECONDS" -gt 90 ]; then
    echo "error: the API server did not become ready" >&2
    exit 1
  fi
  sleep 0.2
done
