//! The flags that choose where and how a container runs. A run records them, and its replays start from them.

use std::str::FromStr;

use hx_contract::agent::Agent;
use serde::{Deserialize, Serialize};

use super::{Backend, Network};

#[derive(Debug, Clone, Default, clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "Container")]
#[serde(rename_all = "camelCase", default)]
pub struct Choices {
    /// A built-in environment (default, codex, readonly, ci-strict, sealed), one in HX_HOME/environments, or a file
    #[arg(short, long, value_name = "NAME")]
    pub environment: Option<String>,
    #[arg(long, help = format!("The agent: {} [default: HX_AGENT, or {}]", Agent::choices(), Agent::default()))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Agent>,
    /// The model, as provider/id or a pattern
    #[arg(long)]
    pub model: Option<String>,
    /// The agent image [default: localhost/hx-agent, with -AGENT for another agent]
    #[arg(long)]
    pub image: Option<String>,
    /// The engine [default: the first that is found]
    #[arg(long, ignore_case = true)]
    pub backend: Option<Backend>,
    /// The container's network. With restricted, the model's key stays outside [default: bridge]
    #[arg(long, ignore_case = true)]
    pub network: Option<Network>,
    /// Let the agent reach this host on the restricted network, such as github.com or *.crates.io
    #[arg(long = "allow-host", value_name = "HOST[:PORT]", value_parser = super::restricted::allowed_host)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_hosts: Vec<String>,
    /// Set a variable in the container. Without a value, this shell's is passed
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub env: Vec<EnvFlag>,
    /// The variable that held the model's key.
    #[arg(skip)]
    pub credential: Option<String>,
    /// The environment's model, tools and limits were applied, and not a recording's.
    #[arg(skip)]
    pub overrides_settings: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EnvFlag {
    pub name: String,
    /// `None` takes it from hx's own environment. A secret is always recorded that way.
    pub value: Option<String>,
}

impl EnvFlag {
    pub fn new(name: &str, value: impl ToString) -> Self {
        Self { name: name.to_owned(), value: Some(value.to_string()) }
    }
}

impl FromStr for EnvFlag {
    type Err = String;

    fn from_str(flag: &str) -> Result<Self, String> {
        let (name, value) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value.to_owned())));
        check_name(name.trim())?;
        Ok(Self { name: name.trim().to_owned(), value })
    }
}

pub(super) fn check_name(name: &str) -> Result<(), String> {
    let is_valid = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    is_valid.then_some(()).ok_or_else(|| "a variable's name is made of letters, digits and _".to_owned())
}
