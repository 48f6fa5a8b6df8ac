//! Containers that hx starts for its own purposes, and how they reach a scripted model on this machine.

use std::net::Ipv4Addr;
use std::path::Path;

use hx_contract::envelope::Envelope;
use hx_contract::settings::Settings;
use hx_contract::vars::{self, Vars};

use super::{Assignment, Container, Interrupt, Launcher};
use crate::config::Network;
use crate::engine::Engine;
use crate::error::{AboutPath, Result};
use crate::store;

const PROBE_TIMEOUT_SEC: u64 = 120;

/// A scripted model's URL always names the loopback, and the entrypoint finds the way from there to this machine.
#[derive(Clone, Copy)]
pub struct ScriptedRoute {
    pub network: Network,
    /// Where the model listens.
    pub address: Ipv4Addr,
}

impl ScriptedRoute {
    pub fn through(engine: &dyn Engine, asked: Option<Network>) -> Self {
        let usual = if engine.shares_loopback() { Network::Host } else { Network::Bridge };
        let network = asked.filter(|network| *network != Network::None).unwrap_or(usual);
        // The virtual machines of macOS forward to its loopback. A bridge on Linux does not, and has its
        // address only while a container runs.
        let is_loopback = !cfg!(target_os = "linux") || (network != Network::Bridge && engine.shares_loopback());
        Self { network, address: if is_loopback { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED } }
    }
}

impl Launcher {
    /// Runs `task` in an empty workspace, and keeps only its result.
    pub async fn probe(&self, task: &str, mut more_vars: Vars, auth_file: Option<&Path>) -> Result<Envelope> {
        let home = self.home.dir("")?;
        let output = tempfile::tempdir_in(&home).cannot("write to", &home)?;
        let (id, interrupt) = (store::new_id(), Interrupt::never());
        more_vars.set(vars::TIMEOUT_SEC, PROBE_TIMEOUT_SEC);
        more_vars.set(vars::WORKSPACE_DIR, "");
        let container = Container {
            id: &id,
            task: Assignment::Requirement(task),
            settings: &Settings::default(),
            more_vars,
            workspace: None,
            output: output.path(),
            notify: None,
        };
        self.start_with(auth_file, self.home.claim_new(&id)?, container, &interrupt).await?.finish(&interrupt).await
    }
}
