#!/bin/sh
# Builds the bridge and fills Bun's caches, since every container starts cold. Runs in the image's build.
set -eu
PATH=/opt/hx/bin:$PATH
# pi would send a .js file through Babel, which doubles its start-up time.
for name in bridge use-bytecode; do bun build $name.ts --target bun --outfile /opt/hx/$name.mjs; done

# A request that fails still loads its provider's code. Nothing listens on this port.
export PI_CODING_AGENT_DIR=/tmp/warm
mkdir $PI_CODING_AGENT_DIR
echo '{"retry": {"enabled": false}}' >$PI_CODING_AGENT_DIR/settings.json
for api in anthropic-messages openai-completions openai-responses google-generative-ai; do
  echo "{\"providers\": {\"warm\": {\"baseUrl\": \"http://127.0.0.1:1\", \"api\": \"$api\", \"apiKey\": \"none\",
    \"models\": [{\"id\": \"warm\"}]}}}" >$PI_CODING_AGENT_DIR/models.json
  env -u http_proxy -u HTTP_PROXY pi --offline --no-session --model warm/warm --extension /opt/hx/bridge.mjs \
    --print warm </dev/null >/dev/null 2>&1 || true
done
mv /tmp/hx-bytecode/* /opt/hx/cache/bytecode
chmod -R a+rX /opt/hx/cache
