#!/usr/bin/env bash
# Pushes the current branch to GitHub, opens its pull request, and reads from the repository's API.
set -euo pipefail +x
lib=$(dirname "$(realpath "$0")")/../../lib/forge.sh
# shellcheck source=SCRIPTDIR/../../lib/forge.sh
if [[ -f $lib ]]; then source "$lib"; else source /opt/hx/skills/lib/forge.sh; fi

server=$(server_url "${GH_HOST:-${GITHUB_SERVER_URL:-github.com}}") server_var=GH_HOST
token=${GH_TOKEN:-${GITHUB_TOKEN:-}} token_var=GH_TOKEN
case ${server,,} in
  https://github.com | https://*.ghe.com) api_root=https://api.${server#*://} ;;
  *) api_root=$server/api/v3 token=${GH_ENTERPRISE_TOKEN:-${GITHUB_ENTERPRISE_TOKEN:-$token}} ;;
esac
token_needs="write access to contents and pull requests (classic: the repo scope)"
git_user=x-access-token
api_headers=(--header 'Accept: application/vnd.github+json')

project_url() { printf '%s/repos/%s' "$api_root" "$project"; }

find_request() {
  # The head filter needs the owner, even within one repository.
  api_get_pages "/pulls?state=open&head=$(urlencode "${project%%/*}:$branch")"
  jq -r --arg base "$base" 'sort_by(.base.ref != $base) | .[0].html_url // empty' "$answer"
}

create_request() {
  api_post /pulls "$(jq -n --arg title "$title" --rawfile body "$body_file" --arg head "$branch" --arg base "$base" \
    --argjson draft "$draft" '{$title, $body, $head, $base, $draft}')"
}

request_url() { jq -r '.html_url // empty' "$answer"; }

forge_main "$@"
