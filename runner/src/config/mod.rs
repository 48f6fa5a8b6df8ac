//! Local settings, and how they and the flags become a container's set-up.

mod agent;
mod choices;
mod credential;
mod environment;
mod interpolate;
mod outside;
mod restricted;
mod setup;
mod variables;
mod yaml;

pub use agent::{chosen_agent, default_image, named_agent};
pub use choices::{Choices, EnvFlag};
pub use environment::{Backend, Environment, KubernetesSettings, Limits, Network};
#[cfg(any(test, feature = "fuzz"))]
pub use interpolate::interpolate;
pub use outside::{ca_file, proxies, shell};
pub use restricted::{allowed_host, take_gateways_vars};
pub use setup::{ContainerSetup, InputFile, Purpose};
pub use yaml::{Document as YamlDocument, unquoted};

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::error::Result;
use crate::home::Home;

/// `config.yaml`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HomeConfig {
    #[serde(deserialize_with = "yaml::any_case")]
    pub backend: Option<Backend>,
    pub image: Option<String>,
    pub environment: Option<String>,
    pub workspace_base: Option<String>,
    /// For `hx image build`, and for the build that the first run starts by itself.
    pub build_args: Option<BTreeMap<String, String>>,
    #[serde(deserialize_with = "yaml::any_case")]
    pub build_network: Option<Network>,
    /// Certificates for builds and containers to trust, beside the image's own.
    pub ca_file: Option<String>,
}

const KEYS: yaml::Schema =
    &[("", &["backend", "image", "environment", "workspaceBase", "buildArgs", "buildNetwork", "caFile"])];

impl HomeConfig {
    pub fn load(home: &Home) -> Result<Self> {
        let path = home.path().join("config.yaml");
        if !path.exists() {
            return Ok(Self::default());
        }
        yaml::Document::read(&path)?.parse(KEYS)
    }
}
