#!/bin/sh
# Moves Claude Code, unmodified, into the folder $1.
set -eu
package=node_modules/@anthropic-ai/claude-code-linux-$(node -p process.arch)
mv "$package/claude" "$package/LICENSE.md" "$1/"
chmod 755 "$1/claude"
