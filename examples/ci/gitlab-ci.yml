# Copy this to .gitlab-ci.yml. Set AGENT_IMAGE, HX_ARCHIVE_URL and a masked ANTHROPIC_API_KEY as CI/CD variables.
# The runner needs the shell executor and Podman: under docker:dind the engine cannot see the job's folders.
stages: [run, replay]

variables:
  REQUIREMENT:
    description: What the agent should do

workflow:
  rules:
    - if: $REQUIREMENT

# A run needs only the image. The job's status is the run's exit code.
run:
  stage: run
  script:
    - mkdir recorded
    # The output folder is inside the checkout, so it is named by that path and stays out of the checkpoints.
    - >-
      podman run --rm -e ANTHROPIC_API_KEY -e REQUIREMENT -e HX_VERIFY='make test'
      -v "$PWD":/workspace -e HX_OUTPUT_DIR=/workspace/recorded "$AGENT_IMAGE"
  # 11 is the provider's failure, and not the task's.
  retry:
    max: 1
    exit_codes: 11
  artifacts:
    when: always
    paths: [recorded]

# The gate: on the downloaded run, does the repository's patch.md make the tests pass more often?
replay:
  stage: replay
  needs: [run]
  when: always
  before_script:
    - mkdir .hx-bin
    - curl --fail --silent --show-error --location "$HX_ARCHIVE_URL" | tar -xz --strip-components 1 -C .hx-bin
  script:
    - >-
      .hx-bin/hx replay recorded --patch patch.md --samples 10 --max-cost 20 --image "$AGENT_IMAGE"
      --check 'make test' --expect check-improves --out replay
  after_script:
    - .hx-bin/hx report replay --format junit --out junit.xml
    - .hx-bin/hx report replay --format html --out report.html
  artifacts:
    when: always
    paths: [report.html]
    reports:
      junit: junit.xml
