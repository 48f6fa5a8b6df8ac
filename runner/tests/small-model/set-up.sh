#!/usr/bin/env bash
# Installs llama.cpp and IBM's Granite 4.0 350M (Apache-2.0), and prints their folder.
set -euo pipefail
# shellcheck source=images/engines/lib.sh
. "$(dirname "$0")/../../../images/engines/lib.sh"

dir=$cache/small-model
files=${HF_ENDPOINT:-https://huggingface.co}/ibm-granite/granite-4.0-350m/resolve/main

need_packages curl:curl jq:jq git:git
need_conda_packages "$dir/tools" 'llama.cpp=*=cpu*' gguf safetensors
if [ ! -e "$dir/granite.gguf" ]; then
  say "Downloading the model (700 MB) and converting it for llama.cpp"
  download=$(mktemp -d "$dir/download.XXXXXX")
  trap 'rm -rf "$download"' EXIT
  for name in config.json tokenizer.json chat_template.jinja model.safetensors; do
    curl --fail --silent --show-error --location --retry 3 --output "$download/$name" "$files/$name"
  done
  "$dir/tools/bin/python" "$(dirname "$0")/convert.py" "$download" "$download/granite.gguf"
  mv "$download/granite.gguf" "$dir"
fi
echo "$dir"
