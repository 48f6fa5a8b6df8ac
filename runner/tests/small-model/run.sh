#!/usr/bin/env bash
# Records a run on a real model, and replays it with a note. Call it inside with-podman.sh.
set -euo pipefail
# shellcheck source=images/engines/lib.sh
. "$(dirname "$0")/../../../images/engines/lib.sh"

model=$("$(dirname "$0")/set-up.sh")
window=8192
port=$("$model/tools/bin/python" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
work=$(mktemp -d)
export HX_HOME=$work/home
program=${HX_TEST_BIN:-$root/target/debug/hx}

hx() {
  local word shown=()
  for word in "$@"; do
    if [[ $word == *' '* ]]; then shown+=("'$word'"); else shown+=("$word"); fi
  done
  printf '\n$ hx %s\n' "${shown[*]}"
  "$program" "$@"
}

# One slot, so that every sample finds the prompt in the server's cache.
"$model/tools/bin/llama-server" --model "$model/granite.gguf" --jinja --host 127.0.0.1 --port "$port" \
  --ctx-size $window --parallel 1 >"$model/server.log" 2>&1 &
server=$!
trap 'kill $server; rm -rf "$work"' EXIT
curl --fail --silent --noproxy '*' --retry 120 --retry-delay 1 --retry-all-errors --output /dev/null \
  "http://127.0.0.1:$port/health" || die "llama-server did not start; see $model/server.log"

mkdir -p "$HX_HOME/environments"
cat >"$HX_HOME/environments/default.yaml" <<YAML
model: granite
image: ${HX_TEST_IMAGE:-localhost/hx-agent}
backend: podman
network: host
tools: [read, write]
# The model sometimes goes on for hundreds of words.
limits: { timeoutSec: 180 }
env:
  HX_MODEL_BASE_URL: http://127.0.0.1:$port/v1
  HX_MODEL_CONTEXT: $window
YAML
cp -R "$root/examples/stale-config" "$work/app"
cd "$work/app"

# So small a model rarely finishes the task, and a failed task is a good recording.
hx agent run --prompt '/loop --max 2 Find the request timeout of this server. Be brief.' || [ $? = 1 ]
hx replay last --anchor turn:0 --message 'Read the file /workspace/config/new.yaml now.' --samples 8 --turns 1 --jobs 1 \
  --expect calls:read:config/new.yaml
# With no sample left to run, this only prints the verdict again.
"$program" replay --continue last --json >"$work/replay.json" 2>/dev/null
jq --exit-status '.verdict == "changed" and .fidelity.exact' "$work/replay.json" >/dev/null ||
  die "this is not an exact replay that changed: $(jq '{verdict, fidelity}' "$work/replay.json")"
say "The verdict is changed, and the fidelity is exact"
