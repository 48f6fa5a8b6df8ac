#!/bin/sh
# Runs a step of the image's build so that its downloads also trust extra.pem, which `hx image build` puts here.
set -eu
dir=$(dirname "$0")
[ -s "$dir/extra.pem" ] || exec "$@"
bundle=$dir/bundle.pem
for file in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt "$dir/extra.pem"; do
  [ ! -r "$file" ] || { cat "$file" && echo; }
done >"$bundle"
echo "Acquire::https::CaInfo \"$bundle\";" >"$dir/apt.conf"
export APT_CONFIG="$dir/apt.conf" SSL_CERT_FILE="$bundle" CURL_CA_BUNDLE="$bundle" CARGO_HTTP_CAINFO="$bundle" \
  NODE_EXTRA_CA_CERTS="$bundle" npm_config_cafile="$bundle"
exec "$@"
