# shellcheck shell=bash disable=SC2034,SC2154
# What the github and gitlab scripts share: finding the project, calling its API and pushing.
#
# The caller sets these, then runs `forge_main "$@"`:
#   server, server_var   the one server that the token is for, and the variable that names it
#   token, token_var     the token, and the variable to name in messages
#   token_needs          the rights to name when it is refused
#   git_user             the user name that goes with the token in a push
#   api_headers          an array of further curl options
# and defines:
#   project_url          prints the API URL of $project
#   find_request         prints the URL of the open request for $branch, or nothing
#   create_request       calls `api` to open one from $title, $body_file, $branch, $base and $draft
#   request_url          prints the URL in the answer to create_request

readonly EXIT_USAGE=2 EXIT_STAY_LOCAL=3 MAX_PAGES=100
readonly STAY_LOCAL="Nothing was sent. Keep the local commit and say so."

# Servers and hooks can echo what they were given.
mask() {
  local text
  text=$(cat)
  [[ -z $token ]] || text=${text//"$token"/***}
  [[ -z $text ]] || printf '%s\n' "$text"
}

fail() {
  mask <<<"${0##*/}: $1" >&2
  exit "${2:-1}"
}

usage() {
  fail "$1. Usage:
  ${0##*/} open --title TEXT [--body-file FILE|-] [--base BRANCH] [--draft] [--remote NAME]
  ${0##*/} push [--remote NAME]
  ${0##*/} get PATH [--remote NAME]" "$EXIT_USAGE"
}

urlencode() { jq -rn --arg text "$1" '$text | @uri'; }

# Turns a host name or URL into a URL with no trailing slash.
server_url() {
  local url=${1%/}
  [[ $url == *://* ]] || url=https://$url
  printf '%s\n' "$url"
}

# Splits a URL, or git's user@host:path, into url_scheme, url_host, url_port and url_path. Any login is dropped.
split_url() {
  local host='(\[[^]]+\]|[^/:@]+)'
  local full="^([a-z+]+)://([^/]*@)?$host(:[0-9]+)?(/.*)?\$" short="^([^/]*@)?$host:(.*)\$"
  if [[ $1 =~ $full ]]; then
    url_scheme=${BASH_REMATCH[1]} url_host=${BASH_REMATCH[3],,} url_port=${BASH_REMATCH[4]} url_path=${BASH_REMATCH[5]}
  elif [[ $1 != *://* && $1 =~ $short ]]; then
    url_scheme=ssh url_host=${BASH_REMATCH[2],,} url_port='' url_path=/${BASH_REMATCH[3]#/}
  else
    return 1
  fi
  case $url_scheme$url_port in https:443 | http:80) url_port='' ;; esac
}

choose_remote() {
  local remotes
  remotes=$(git remote) || fail "no usable git repository here. Run this inside the repository."
  [[ $remotes ]] || fail "the repository has no remote. $STAY_LOCAL" "$EXIT_STAY_LOCAL"
  if [[ -z $remote ]]; then
    if [[ $remotes == *$'\n'* ]]; then remote=origin; else remote=$remotes; fi
  fi
  [[ $'\n'$remotes$'\n' == *$'\n'"$remote"$'\n'* ]] || usage "give --remote one of: ${remotes//$'\n'/, }"
}

# Sets $project from the remote. Requests go to $server alone, so a repository cannot choose where the token goes.
find_project() {
  if [[ $server == *@* ]] || ! split_url "$server" || [[ $url_scheme != http && $url_scheme != https ]]; then
    fail "$server_var must be a host name or an http(s) URL with no login in it." "$EXIT_USAGE"
  fi
  local host=$url_host port=$url_port root=$url_path
  split_url "$(git remote get-url --push "$remote")" ||
    fail "remote $remote is not on a server. $STAY_LOCAL" "$EXIT_STAY_LOCAL"
  if [[ $url_scheme == *ssh* ]]; then
    # ssh has a port of its own, no URL root and, on the public services, a second name for port 443.
    url_port=$port root=''
    case $url_host in "ssh.$host" | "altssh.$host") url_host=$host ;; esac
  fi
  [[ $url_host$url_port == "$host$port" && $url_path == "$root"/* ]] ||
    fail "remote $remote is on $url_host$url_port, but $token_var is only for $server. The caller can name another \
server in $server_var; do not set it yourself. $STAY_LOCAL" "$EXIT_STAY_LOCAL"
  project=${url_path#"$root"/}
  project=${project%/}
  project=${project%.git}
  [[ $project =~ ^[[:alnum:]_.+-]+(/[[:alnum:]_.+-]+)+$ && /$project/ != */../* ]] ||
    fail "the URL of remote $remote does not end in OWNER/PROJECT. $STAY_LOCAL"
}

# api PATH [CURL_OPTION]...: sets $status, leaves the answer in the file $answer, and succeeds on 2xx.
# The token goes through a pipe, since any process can read a command line. Redirects are not followed.
api() {
  status=$(printf 'Authorization: Bearer %s\n' "$token" |
    curl --disable --silent --show-error --globoff --connect-timeout 15 --max-time 60 --header @- "${api_headers[@]}" \
      --output "$answer" --dump-header "$scratch/headers" --write-out '%{http_code}' "${@:2}" --url "$(project_url)$1") ||
    fail "cannot reach the API of $server. Try once more, then report it."
  [[ $status == 2* ]]
}

# api_post PATH JSON
api_post() {
  printf '%s' "$2" >"$scratch/request"
  api "$1" --header 'Content-Type: application/json' --data-binary "@$scratch/request"
}

# Describes the last failed call, and what to do about it.
api_problem() {
  local detail next
  detail=$(jq -r '[.message, .error, .error_description, .errors] | map(values | tostring) | join(" ")' \
    "$answer" 2>/dev/null | mask) || detail=''
  case $status in
    3*) next="The project has moved: the caller must update the remote's URL." ;;
    401) next="$token_var is wrong or has expired: the caller must replace it." ;;
    403) next="Unless this is a rate limit, the caller must give $token_var $token_needs." ;;
    404) next="It does not exist in $project, or $token_var cannot see it." ;;
    429 | 5*) next="Wait a minute and run the same command again." ;;
    *) next="Correct that and run this again. A base must exist on the server and lack your commits." ;;
  esac
  printf 'HTTP %s %s\n%s' "$status" "${detail:0:600}" "$next"
}

# api_get PATH: like `api`, but anything except a JSON success ends the script.
api_get() {
  api "$1" || fail "cannot read $project$1: $(api_problem)"
  jq -es 'any(type == "object" or type == "array")' "$answer" >/dev/null 2>&1 ||
    fail "$server did not answer with JSON. The caller must check $server_var."
}

# api_get_pages PATH: like `api_get`, but $answer holds all the pages of a list, unless PATH asks for one.
# Only the query of the next page's link is taken, so the server cannot send the token elsewhere.
api_get_pages() {
  local page=$1 count=0 next='<[^>?]*\?([^>]*)>; *rel="next"'
  : >"$scratch/pages"
  while [[ $page ]]; do
    ((++count <= MAX_PAGES)) || fail "$project$1 has more than $MAX_PAGES pages. Narrow it, or add page=N to its query."
    api_get "$page"
    cat "$answer" >>"$scratch/pages"
    page=''
    if [[ $1 != *[?\&]page=* && $(grep -i '^link:' "$scratch/headers") =~ $next ]]; then
      page="${1%%\?*}?${BASH_REMATCH[1]}"
    fi
  done
  # Some lists come inside an object, beside their count.
  jq -s 'if .[0] | type == "array" then add else
    reduce (.[1:][] | to_entries[] | select(.value | type == "array")) as $more (.[0]; .[$more.key] += $more.value) end' \
    "$scratch/pages" >"$answer"
}

push_branch() {
  local url=$server/$project.git default
  branch=$(git symbolic-ref --quiet HEAD) || fail "HEAD is detached. Run: git switch -c NAME"
  branch=${branch#refs/heads/}
  git rev-parse --quiet --verify HEAD >/dev/null || fail "$branch has no commit yet. Commit first."
  api_get ''
  default=$(jq -r '.default_branch // empty' "$answer")
  base=${base:-$default}
  [[ $base ]] || fail "$project has no default branch to merge into. Keep the local commit and say so."
  [[ $branch != "$default" && $branch != "$base" ]] ||
    fail "you are on $branch, which takes changes by request only. Run: git switch -c NAME"

  # The empty values drop helpers that would store the token, and a login header left by a CI checkout.
  # Our helper answers for $server alone, even if the repository's config rewrites the URL.
  # shellcheck disable=SC2016
  local helper='!f() { printf "username=%s\npassword=%s\n" "$HX_PUSH_USER" "$HX_PUSH_TOKEN"; }; f'
  HX_PUSH_USER=$git_user HX_PUSH_TOKEN=$token GIT_TERMINAL_PROMPT=0 GIT_ASKPASS='' \
    git -c credential.helper= -c "credential.$server.helper=$helper" -c "http.$url.extraHeader=" \
    -c "http.$url.followRedirects=false" -c http.lowSpeedLimit=1 -c http.lowSpeedTime=120 \
    push --no-follow-tags --recurse-submodules=no "$url" "refs/heads/$branch:refs/heads/$branch" 2>&1 | mask >&2 ||
    fail "the push failed. If the server's $branch has other commits, rename yours (git branch -m NAME); never force.
If access was denied, the caller must give $token_var $token_needs."

  # A push to a URL leaves the remote-tracking branch behind.
  git update-ref "refs/remotes/$remote/$branch" HEAD
  git branch --quiet --set-upstream-to "$remote/$branch" 2>/dev/null || true
}

open_request() {
  local url state=existing problem
  url=$(find_request)
  if [[ -z $url ]]; then
    if create_request; then
      url=$(request_url) state=created
    else
      problem=$(api_problem)
      # Someone may have opened it in the meantime, and a 5xx can follow a success.
      url=$(find_request 2>/dev/null) || true
    fi
  fi
  [[ $url ]] || fail "$branch is pushed, but no request was opened: ${problem:-the answer had no URL.}"
  jq -cn --arg state "$state" --arg url "$url" --arg branch "$branch" '{$state, $url, $branch}'
}

parse_arguments() {
  action=${1:-} title='' body_file=/dev/null base='' draft=false remote='' path=''
  [[ $action =~ ^(open|push|get)$ ]] || usage "name a command"
  shift
  while (($#)); do
    case $action:$1 in
      open:--draft) draft=true ;;
      open:--title | open:--body-file | open:--base | *:--remote)
        [[ ${2:-} ]] || usage "$1 needs a value"
        local name=${1#--}
        printf -v "${name/-/_}" %s "$2"
        shift
        ;;
      get:[!-]*) path=${1#/} ;;
      *) usage "unexpected argument $1" ;;
    esac
    shift
  done
  [[ $action != open || $title ]] || usage "--title is required"
  [[ $action != get || ($path && /$path/ != */../*) ]] || usage "give a path inside the project, such as issues/12"
  [[ $body_file == - || (-r $body_file && ! -d $body_file) ]] || usage "cannot read $body_file"
}

forge_main() {
  # A token read from a file often ends in a line break.
  token=${token//[[:space:]]/}
  parse_arguments "$@"
  choose_remote
  find_project
  [[ $token ]] || fail "$token_var is not set. $STAY_LOCAL" "$EXIT_STAY_LOCAL"

  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  answer=$scratch/answer
  if [[ $body_file == - ]]; then
    body_file=$scratch/body
    cat >"$body_file"
  fi
  case $action in
    get) api_get_pages "/$path"; jq . "$answer" | mask ;;
    push) push_branch; jq -cn --arg branch "$branch" '{state: "pushed", $branch}' ;;
    open) push_branch; open_request ;;
  esac
}
