//! Local settings, and how they and the flags become a container's set-up.

mod agent;
mod choices;
mod credential;
mod environment;
mod interpolate;
mod other_agent;
mod outside;
mod prices;
mod project;
mod restricted;
mod setup;
mod variables;
mod yaml;

pub use agent::{chosen_agent, default_image, is_model_of, named_agent, named_model};
pub use choices::{Choices, EnvFlag};
pub use environment::{Backend, Environment, KubernetesSettings, Limits, Network};
#[cfg(any(test, feature = "fuzz"))]
pub use interpolate::interpolate;
pub use outside::{ca_file, proxies, shell};
pub use project::{Containerfile, PROJECT_FILE, Project};
pub use restricted::{allowed_host, take_gateways_vars};
pub use setup::{ContainerSetup, ImageSource, InputFile, Purpose, settings_for_task};
pub use yaml::{Document as YamlDocument, unquoted};

use std::collections::BTreeMap;
use std::path::PathBuf;

use hx_contract::prices::UsersPrices;
use serde::Deserialize;

use crate::error::{AboutPath, Error, Result};
use crate::machine::home::{Home, home_relative};

/// They travel in a variable, and Linux allows one 128 KiB.
const MAX_LOGIN_BYTES: usize = 100_000;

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
    /// The shell's variables that a project's set-up gets, and the agent does not.
    pub setup_env: Option<Vec<String>>,
    /// The same for files in the user's home folder, such as `~/.npmrc`.
    pub setup_files: Option<Vec<String>>,
    #[serde(skip)]
    pub prices: UsersPrices,
}

const KEYS: yaml::Schema = &[(
    "",
    &[
        "backend",
        "image",
        "environment",
        "workspaceBase",
        "buildArgs",
        "buildNetwork",
        "caFile",
        "setupEnv",
        "setupFiles",
        "prices",
    ],
)];

impl HomeConfig {
    pub fn load(home: &Home) -> Result<Self> {
        let path = home.path().join("config.yaml");
        if !path.exists() {
            return Ok(Self::default());
        }
        let document = yaml::Document::read(&path)?;
        Ok(Self { prices: prices::read(&document)?, ..document.parse(KEYS)? })
    }

    /// The text of each of `setupFiles`, by its path in the home folder.
    pub fn setup_logins(&self) -> Result<BTreeMap<PathBuf, String>> {
        let mut logins = BTreeMap::new();
        for name in self.setup_files.iter().flatten() {
            let path = home_relative(name.trim());
            let place = path.strip_prefix(home_relative("~")).map_err(|_| {
                Error::usage(format!("setupFiles in config.yaml: {name} is not in your home folder"))
                    .hint("write it as ~/PATH")
            })?;
            logins.insert(place.to_owned(), std::fs::read_to_string(&path).unreadable(&path)?);
        }
        if serde_json::json!(logins).to_string().len() > MAX_LOGIN_BYTES {
            return Err(Error::usage("the setupFiles of config.yaml are above 100 kB")
                .hint("name only the files that hold logins"));
        }
        Ok(logins)
    }
}
