# A toolchain to lay the agent over:
#   podman build -t localhost/rust-tools -f images/toolchains/rust.Containerfile
#   hx image build --base localhost/rust-tools --tag localhost/hx-rust
ARG BASE_IMAGE=docker.io/library/rust:1.95-bookworm
FROM ${BASE_IMAGE}
# hx runs the container as your uid, so caches must be where any uid can write. Build products stay out of the workspace.
ENV CARGO_HOME=/tmp/cargo CARGO_TARGET_DIR=/tmp/target
