//! The run-and-replay suite. `make test` runs it on Podman, Docker and rootless Podman, and `make test-k8s` on
//! a cluster; `HX_TEST_BACKEND` says which this is.

#[path = "../support/mod.rs"]
mod support;

mod local;
mod pull;
mod replay;
mod run;
