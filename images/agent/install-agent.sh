#!/bin/sh
# Installs the agent that $1 names into /agent. Runs in the image's build.
# pi is in every image, and needs nothing more.
set -eu
mkdir /agent
[ "$1" != pi ] || exit 0
[ -f "$1/package.json" ] || { echo "there is no agent named $1" >&2; exit 1; }
cd "$1"
npm ci --no-update-notifier --ignore-scripts --no-audit --no-fund --loglevel error
mkdir "/agent/$1"
sh install.sh "/agent/$1"
rm -rf node_modules ~/.npm
