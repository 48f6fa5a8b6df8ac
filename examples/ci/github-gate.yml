# Copy this to .github/workflows/. It assumes an image that you pushed, and hx's release archive at vars.HX_ARCHIVE_URL.
name: hx test
on:
  pull_request:
    paths:
      - '**/AGENTS.md'
      - '**/AGENTS.override.md'
      - '**/CLAUDE.md'
      - '**/skills/**'

# A new push makes the running test's answer useless, so it stops paying for it.
concurrency:
  group: hx-test-${{ github.event.pull_request.number }}
  cancel-in-progress: true

permissions:
  contents: read
  packages: read
  pull-requests: write

env:
  AGENT_IMAGE: ${{ vars.HX_IMAGE }}
  # A private image on ghcr.io needs only to grant this repository access. For another registry, set the
  # variable HX_REGISTRY_USER and the secret HX_REGISTRY_TOKEN.
  REGISTRY_USER: ${{ vars.HX_REGISTRY_USER || github.actor }}

jobs:
  # Does this edit of the instructions make the agent worse on any case in hx-cases/?
  cases:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          # Each case starts from the commit at which it was recorded.
          fetch-depth: 0
          persist-credentials: false
      - name: Log in to the image's registry
        env:
          REGISTRY_TOKEN: ${{ secrets.HX_REGISTRY_TOKEN || github.token }}
        if: ${{ vars.HX_REGISTRY_USER || startsWith(vars.HX_IMAGE, 'ghcr.io/') }}
        run: podman login --username "$REGISTRY_USER" --password-stdin "${AGENT_IMAGE%%/*}" <<<"$REGISTRY_TOKEN"
      - name: Pull the image
        run: podman pull "$AGENT_IMAGE"
      - name: Install hx
        env:
          URL: ${{ vars.HX_ARCHIVE_URL }}
        run: |
          mkdir "$RUNNER_TEMP/hx"
          curl --fail --silent --show-error --location "$URL" | tar -xz --strip-components 1 -C "$RUNNER_TEMP/hx"
          echo "$RUNNER_TEMP/hx" >> "$GITHUB_PATH"
      - name: Test the change
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        # The checkout is the merge of the request into its base, so the first parent is the base as it is now.
        run: hx test --try-change HEAD^1 --max-cost 20 --backend podman --image "$AGENT_IMAGE" --out "$RUNNER_TEMP/test"
      - name: Comment
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          REQUEST: ${{ github.event.pull_request.number }}
        run: |
          hx report "$RUNNER_TEMP/test" --format html --out "$RUNNER_TEMP/report.html"
          hx report "$RUNNER_TEMP/test" --format markdown --out "$RUNNER_TEMP/comment.md"
          cat "$RUNNER_TEMP/comment.md" >> "$GITHUB_STEP_SUMMARY"
          gh pr comment "$REQUEST" --edit-last --create-if-none --body-file "$RUNNER_TEMP/comment.md"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: ${{ runner.temp }}/report.html
