//! Daily use on Podman: flags, environments, stored runs, and an output folder that is not trusted.

#[path = "../support/mod.rs"]
mod support;

mod flags;
mod git;
mod logins;
mod machines;
mod prices;
mod protection;
mod restricted;
mod safety;
mod state;
mod storage;
mod untrusted;
