#!/bin/sh
# Moves Codex into the folder $1, without the 50 MB that it needs only to speak and listen.
set -eu
mv "node_modules/@openai/codex-linux-$(node -p process.arch)"/vendor/*/* "$1/"
rm -r "$1/codex-resources/voice"
chmod -R a+rX "$1"
