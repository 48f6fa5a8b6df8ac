# Copy this to .github/workflows/. It assumes an image that you pushed, and hx's release archive at vars.HX_ARCHIVE_URL.
name: hx
on:
  workflow_dispatch:
    inputs:
      task:
        description: What the agent should do
        required: true

permissions:
  contents: read
  packages: read

env:
  AGENT_IMAGE: ${{ vars.HX_IMAGE }}
  # A private image on ghcr.io needs only to grant this repository access. For another registry, set the
  # variable HX_REGISTRY_USER and the secret HX_REGISTRY_TOKEN.
  REGISTRY_USER: ${{ vars.HX_REGISTRY_USER || github.actor }}

jobs:
  # A run needs only the image. The job's status is the run's exit code.
  run:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Log in to the image's registry
        env:
          REGISTRY_TOKEN: ${{ secrets.HX_REGISTRY_TOKEN || github.token }}
        if: ${{ vars.HX_REGISTRY_USER || startsWith(vars.HX_IMAGE, 'ghcr.io/') }}
        run: podman login --username "$REGISTRY_USER" --password-stdin "${AGENT_IMAGE%%/*}" <<<"$REGISTRY_TOKEN"
      - name: Run the agent
        env:
          # Through a variable, the task cannot become part of the script.
          REQUIREMENT: ${{ inputs.task }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          mkdir "$RUNNER_TEMP/run"
          podman run --rm -e ANTHROPIC_API_KEY -e REQUIREMENT -e HX_VERIFY='make test' \
            -v "$PWD":/workspace -v "$RUNNER_TEMP/run":/output "$AGENT_IMAGE"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: run
          path: ${{ runner.temp }}/run

  # The gate: on the downloaded run, does the repository's patch.md make the tests pass more often?
  replay:
    needs: run
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: run
          path: recorded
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
      - name: Replay
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          hx replay recorded --patch patch.md --samples 10 --max-cost 20 --backend podman --image "$AGENT_IMAGE" \
            --check 'make test' --expect check-improves --out replay
      - name: Report
        if: ${{ !cancelled() }}
        run: |
          hx report replay --format markdown >> "$GITHUB_STEP_SUMMARY"
          hx report replay --format html --out report.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report.html
