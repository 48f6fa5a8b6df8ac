# A toolchain to lay the agent over:
#   podman build -t localhost/python-tools -f images/toolchains/python.Containerfile
#   hx image build --base localhost/python-tools --tag localhost/hx-python
ARG BASE_IMAGE=docker.io/library/debian:bookworm-slim
FROM ${BASE_IMAGE}
RUN apt-get update -qq \
  && apt-get install -y -qq --no-install-recommends make python3 python3-pytest python3-venv python-is-python3 \
  && rm -rf /var/lib/apt/lists/*
