#!/usr/bin/env bash
# Pushes the current branch to GitLab, opens its merge request, and reads from the project's API.
set -euo pipefail +x
lib=$(dirname "$(realpath "$0")")/../../lib/forge.sh
# shellcheck source=SCRIPTDIR/../../lib/forge.sh
if [[ -f $lib ]]; then source "$lib"; else source /opt/hx/skills/lib/forge.sh; fi

server=$(server_url "${GITLAB_HOST:-${CI_SERVER_URL:-gitlab.com}}") server_var=GITLAB_HOST
token=${GITLAB_TOKEN:-} token_var=GITLAB_TOKEN
token_needs="the api scope and at least the Developer role"
git_user=oauth2
api_headers=()

project_url() { printf '%s/api/v4/projects/%s' "$server" "$(urlencode "$project")"; }

find_request() {
  api_get_pages "/merge_requests?state=opened&per_page=100&source_branch=$(urlencode "$branch")"
  # The list includes requests from forks whose branch has the same name.
  jq -r --arg base "$base" 'map(select(.source_project_id == .target_project_id))
    | sort_by(.target_branch != $base) | .[0].web_url // empty' "$answer"
}

create_request() {
  # GitLab takes the draft state from the title.
  if [[ $draft == true && ${title,,} != draft:* ]]; then title="Draft: $title"; fi
  api_post /merge_requests "$(jq -n --arg title "$title" --rawfile description "$body_file" \
    --arg source_branch "$branch" --arg target_branch "$base" '{$title, $description, $source_branch, $target_branch}')"
}

request_url() { jq -r '.web_url // empty' "$answer"; }

forge_main "$@"
