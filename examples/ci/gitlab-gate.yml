# Include this in .gitlab-ci.yml. Set AGENT_IMAGE, HX_ARCHIVE_URL and a masked ANTHROPIC_API_KEY as CI/CD variables, and for the
# comment a masked HX_COMMENT_TOKEN with the api scope: a job's own token cannot write one.
# The runner needs the shell executor, Podman, curl and jq: under docker:dind the engine cannot see the job's folders.

# Does this edit of the instructions make the agent worse on any case in hx-cases/?
cases:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      changes: ['**/AGENTS.md', '**/AGENTS.override.md', '**/CLAUDE.md', '**/skills/**/*']
  # A new push makes the running test's answer useless, so it stops paying for it.
  interruptible: true
  variables:
    # Each case starts from the commit at which it was recorded.
    GIT_DEPTH: 0
  before_script:
    - mkdir .hx-bin
    - curl --fail --silent --show-error --location "$HX_ARCHIVE_URL" | tar -xz --strip-components 1 -C .hx-bin
  script:
    - .hx-bin/hx test --try-change "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --max-cost 20 --image "$AGENT_IMAGE" --out .hx-test
  after_script:
    - .hx-bin/hx report .hx-test --format junit --out junit.xml
    - .hx-bin/hx report .hx-test --format html --out report.html
    - .hx-bin/hx report .hx-test --format markdown --out comment.md
    - |
      jq --raw-input --slurp '{body: .}' comment.md |
        curl --fail --silent --show-error --output /dev/null --data-binary @- --header 'Content-Type: application/json' \
          --header "PRIVATE-TOKEN: $HX_COMMENT_TOKEN" \
          "$CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes"
  artifacts:
    when: always
    paths: [report.html]
    reports:
      junit: junit.xml
