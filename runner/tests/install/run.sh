#!/usr/bin/env bash
# Installs hx from the archive, from the wheel and with cargo, and uses each copy outside the checkout.
# It takes the archive, the wheel and the program of main.rs.
set -euo pipefail
# shellcheck source=images/engines/lib.sh
. "$(dirname "$0")/../../../images/engines/lib.sh"

archive=$(realpath "$1") wheel=$(realpath "$2") first_steps=$3
work=$(mktemp -d)
trap '[ -z "${installing:-}" ] || kill "$installing" 2>/dev/null || true
  podman untag localhost/hx-team localhost/hx-team 2>/dev/null || true; rm -rf "$work"' EXIT
cd "$work"
export HX_HOME=$work/home
mkdir -p home skill/team-rules
printf -- '---\nname: team-rules\ndescription: The rules of a team.\n---\nKeep it short.\n' >skill/team-rules/SKILL.md
echo "backend: podman" >home/config.yaml
if podman image exists localhost/hx-base-debian; then
  cat >>home/config.yaml <<END
buildNetwork: host
buildArgs: {BASE_IMAGE: localhost/hx-base-debian, RUST_IMAGE: localhost/hx-base-build, NODE_IMAGE: localhost/hx-base-build}
END
fi

# Takes a text and a command that must succeed and print it.
expect() {
  "${@:2}" >>log 2>&1 && grep -q "$1" log && return
  cat log >&2
  die "'${*:2}' did not print '$1'"
}

try_first_steps() {
  HX_TEST_BIN=$work/$1 HX_TEST_CONFIG=$(cat home/config.yaml) "$first_steps" --quiet
}

# A repository of its own holds the checkout as it is now, committed or not.
source=$cache/source
rm -rf "$source"
git init --quiet "$source"
git -C "$source" --work-tree "$root" add --all
git -C "$source" -c user.name=hx -c user.email=hx@localhost -c commit.gpgSign=false commit --quiet --message 'The checkout'
# It compiles on one core, so the archive is tried meanwhile.
cargo install --quiet --locked --debug --target-dir "${CARGO_TARGET_DIR:-$root/target}" --root cargo --git "file://$source" hx &
installing=$!
# A certificate from the shell would enter the build, which could then use no layer of `make images`.
unset NODE_EXTRA_CA_CERTS SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE

say "hx from the archive builds an image with a team's skill, and compiles nothing"
tar -xzf "$archive" --strip-components 1
# The Debian image has no compiler.
debian=$(sed -n 's/^ARG BASE_IMAGE=//p' "$root/Containerfile")
! podman image exists localhost/hx-base-debian || debian=localhost/hx-base-debian
expect "Built localhost/hx-team" ./hx image build --backend podman --skill skill --tag localhost/hx-team --build-arg "RUST_IMAGE=$debian"
expect "Verdict: Fixed" ./hx demo --backend podman --image localhost/hx-team --out second
expect "<h1>Fixed</h1>" cat second/report.html
expect '"team-rules"' ./hx run get last --json
try_first_steps hx

say "The example cases fit the demo's repository"
(cd second/app && expect "at most 240" ../../hx test ../../examples/hx-cases --try-change HEAD --dry-run)

say "hx from the wheel"
UV_TOOL_DIR=$work/uv UV_TOOL_BIN_DIR=$work/uv-bin "$root/.ci/with-python-tools.sh" uv tool install --quiet --offline "$wheel"
try_first_steps uv-bin/hx

say "hx from cargo install builds the default image by itself"
wait "$installing"
installing=
rm log
# It also has the name of what it was built from.
podman untag localhost/hx-agent
mkdir first
no_model=(--env HX_DRY_RUN=1 --model none --env HX_MODEL_BASE_URL=http://127.0.0.1:9/v1 --network none)
expect "Building localhost/hx-agent" cargo/bin/hx agent run --backend podman --cwd first --prompt task "${no_model[@]}"
expect '"stopReason": *"dry_run"' cargo/bin/hx run get last --json
try_first_steps cargo/bin/hx
