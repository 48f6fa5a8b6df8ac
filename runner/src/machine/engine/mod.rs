//! Where containers run. Everything above this trait is the same for Podman, Docker and Kubernetes.

mod docker;
#[cfg(test)]
pub mod fake;
mod images;
mod kubernetes;

pub use images::{Build, Image, Images, Labels, ListedImage, Removal};

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use hx_contract::vars::Vars;

use crate::error::Result;
use crate::machine::config::{Backend, Environment, KubernetesSettings, Network};
use crate::machine::store::{Address, Home};
use crate::machine::workspace::Mount;

/// Each of a launch's inputs appears in this folder under its name, read-only.
pub const INPUT_DIR: &str = "/hx/input";
/// Where the agent finds the caller's `auth.json`.
pub const AUTH_DIR: &str = "/hx/auth";
const HOME_LABEL: &str = "hx.home";
const RUN_LABEL: &str = "hx.run";
/// On an image that only saves work: the id of the image that a container of it counts as having run in.
pub const STANDS_FOR_LABEL: &str = "hx.stands-for";
/// The entrypoint needs five seconds at most.
const STOP_GRACE_SEC: i32 = 10;
/// Browsers crash on the engines' 64 MB of `/dev/shm`. Only what is used counts against the memory limit.
const SHARED_MEMORY_MB: u32 = 2048;

pub struct Launch<'a> {
    pub id: &'a str,
    pub image: &'a str,
    pub vars: Vars,
    /// The user's folder. `None` starts with an empty one that goes away with the container.
    pub workspace: Option<&'a Path>,
    /// How an engine on this machine shows it to the container.
    pub workspace_mounts: Vec<Mount>,
    /// With no folder of the user's: the image has files in the workspace, or the container is to become one that has.
    pub holds_its_workspace: bool,
    /// The workspace's path inside the container.
    pub workspace_dir: &'a str,
    pub inputs: Vec<(&'static str, PathBuf)>,
    pub auth_file: Option<&'a Path>,
    /// Where the outputs appear on this machine.
    pub output: &'a Path,
    /// A private folder that lasts as long as the container.
    pub scratch: &'a Path,
    pub environment: &'a Environment,
    pub network: Network,
    /// The gateway whose socket it gets, on the restricted network.
    pub gateway: Option<&'a str>,
    /// The longest that the container can need.
    pub lifetime_sec: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Exit {
    /// `None` if the container vanished.
    pub code: Option<i64>,
    pub is_oom: bool,
    pub image_id: Option<String>,
    /// The engine's account, for a container that left no result.
    pub detail: String,
}

impl Exit {
    fn lost(detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..Self::default() }
    }
}

#[async_trait(?Send)]
pub trait Engine {
    /// How a later hx process reaches the same engine.
    fn address(&self) -> Address;
    fn backend(&self) -> Backend;
    fn describe(&self) -> String;
    /// For the result's `executionLocation`.
    fn location(&self) -> &'static str;
    /// Whether its host network is this process's own. In a virtual machine it is not.
    fn shares_loopback(&self) -> bool;
    /// `None` if it cannot give the restricted network's guarantees.
    fn gateways(&self) -> Option<&dyn Gateways> {
        None
    }

    /// `None` if it fetches an image when a container starts, and makes none.
    fn images(&self) -> Option<&dyn Images> {
        None
    }

    async fn start(&self, launch: Launch<'_>) -> Result<()>;
    /// Brings `output` up to date, and says how the container ended if it has.
    async fn poll(&self, id: &str, output: &Path) -> Result<Option<Exit>>;
    /// Keeps the trace in `output` growing until the container ends.
    async fn wait(&self, id: &str, output: &Path) -> Result<Exit>;
    /// Brings the checkpoints in `output` up to date while the container runs, if they are not written there.
    async fn fetch_checkpoints(&self, _id: &str, _output: &Path) -> Result<()> {
        Ok(())
    }
    /// Asks the entrypoint to cancel the run.
    async fn stop(&self, id: &str) -> Result<()>;
    /// Succeeds if there is no such container.
    async fn remove(&self, id: &str) -> Result<()>;
    /// The ids of this home's containers.
    async fn list(&self) -> Result<Vec<String>>;
}

pub struct GatewayLaunch<'a> {
    pub id: &'a str,
    pub image: &'a str,
    pub vars: Vars,
    /// Where it finds the tokens to admit, and keeps their accounts.
    pub runs_dir: &'a Path,
    pub scratch: &'a Path,
}

#[async_trait(?Send)]
pub trait Gateways {
    async fn make_socket_volume(&self, id: &str) -> Result<()>;
    async fn start_gateway(&self, launch: GatewayLaunch<'_>) -> Result<()>;
    /// `None` while it runs.
    async fn why_gateway_ended(&self, id: &str) -> Result<Option<String>>;
    /// With its volume. Succeeds if there is neither.
    async fn remove_gateway(&self, id: &str) -> Result<()>;
}

pub async fn discover(
    home: &Home,
    backend: Option<Backend>,
    kubernetes: &KubernetesSettings,
) -> Result<Box<dyn Engine>> {
    #[cfg(test)]
    if let Some(fake) = fake::installed() {
        return Ok(Box::new(fake));
    }
    match backend {
        Some(Backend::K8s) => Ok(Box::new(kubernetes::Kubernetes::discover(home, kubernetes).await?)),
        _ => connect(home, &docker::discover(backend)?).await,
    }
}

pub async fn connect(home: &Home, address: &Address) -> Result<Box<dyn Engine>> {
    Ok(match address {
        Address::Kubernetes(cluster) => Box::new(kubernetes::Kubernetes::connect(home, cluster).await?),
        _ => Box::new(docker::DockerApi::connect(home, address).await?),
    })
}

fn container_name(id: &str) -> String {
    format!("hx-{id}")
}
