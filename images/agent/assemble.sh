#!/bin/sh
# Turns the installed npm packages into /opt/hx. Runs in the image's build.
set -eu
pi=node_modules/@earendil-works/pi-coding-agent
mkdir -p /opt/hx/bin /opt/hx/pi/node_modules/@silvia-odwyer
cp node_modules/@oven/bun-linux-"$(uname -m | sed s/x86_64/x64/)"/bin/bun /opt/hx/bin/

# pi runs from its bundle, which holds all its code but the packages copied below. The system prompt
# points the model at the docs and examples, so they stay.
find $pi/dist -path $pi/dist/bundle -prune -o -type f \( -name '*.js' -o -name '*.ts' -o -name '*.map' \) -exec rm {} +
find $pi/dist -type d -empty -delete
cp -r $pi/package.json $pi/README.md $pi/dist $pi/docs $pi/examples /opt/hx/pi/
cp -r node_modules/jiti node_modules/quickjs-wasi /opt/hx/pi/node_modules/
cp -r node_modules/@silvia-odwyer/photon-node /opt/hx/pi/node_modules/@silvia-odwyer/

/opt/hx/bin/bun list-prices.ts >/opt/hx/prices.json
