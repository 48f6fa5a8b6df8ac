#!/usr/bin/env bash
# Posts one progress event to HX_TRACKER_URL. Always exits 0: a tracker must not fail the task.
set -uo pipefail +x

give_up() {
  printf 'task-updater: %s. Nothing was recorded; carry on with the task.\n' "$1" >&2
  exit 0
}

# Prints a line of curl's config format.
option() {
  local value=${2//\\/\\\\}
  value=${value//\"/\\\"}
  printf '%s = "%s"\n' "$1" "${value//[$'\r\n']/}"
}

[[ ${HX_TRACKER_URL:-} ]] || exit 0
[[ $HX_TRACKER_URL =~ ^https?:// ]] || give_up "HX_TRACKER_URL is not an http(s) URL"
[[ $# -ge 3 && $# -le 4 && $2 =~ ^(running|done|blocked)$ ]] ||
  give_up "usage: update.sh STAGE running|done|blocked MESSAGE [URL]"

event=$(jq -cn --arg runId "${HX_RUN_ID:-}" --arg stage "$1" --arg status "$2" --arg message "$3" --arg url "${4:-}" \
  '{$runId, $stage, $status, $message, $url, ts: (now | todate)} | map_values(if . == "" then null else . end)') ||
  give_up "jq could not build the event"

# A webhook's URL is often a secret too, so it stays off the command line and out of messages.
status=$({
  option url "$HX_TRACKER_URL"
  [[ -z ${HX_TRACKER_TOKEN:-} ]] || option header "Authorization: Bearer $HX_TRACKER_TOKEN"
} | curl --disable --config - --silent --globoff --max-time 5 --output /dev/null --write-out '%{http_code}' \
  --header 'Content-Type: application/json' --data-binary "$event") ||
  give_up "the tracker did not answer (curl exit $?)"
[[ $status == 2* ]] || give_up "the tracker answered HTTP $status"
