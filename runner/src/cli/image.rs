use std::path::PathBuf;

use hx_contract::agent::Agent;
use serde_json::json;

use super::Globals;
use crate::config::{Backend, Choices, EnvFlag, HomeConfig, Network, chosen_agent};
use crate::engine::{self, Build, Image};
use crate::error::{Error, Result};

#[derive(clap::Subcommand)]
pub enum Command {
    Build(Args),
}

/// Build the agent image from the files inside this binary
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hx image build
  hx image build --agent claude
  hx image build --base docker.io/library/python:3.13-slim --tag localhost/hx-python
  hx image build --skill ./team-skills --tag registry.example.com/hx-agent")]
pub struct Args {
    #[arg(long, help = format!("The agent to install: {} [default: HX_AGENT, or {}]", Agent::choices(), Agent::default()))]
    agent: Option<Agent>,
    /// Lay the agent over this glibc image, which holds your toolchain
    #[arg(long, value_name = "IMAGE")]
    base: Option<String>,
    /// Vendor a skill, or a folder of skills
    #[arg(long, value_name = "DIR")]
    skill: Vec<PathBuf>,
    /// Set BASE_IMAGE, RUST_IMAGE, NODE_IMAGE or a proxy variable
    #[arg(long, value_name = "K=V")]
    build_arg: Vec<EnvFlag>,
    /// The image's name [default: localhost/hx-agent, with -AGENT for another agent]
    #[arg(short, long)]
    tag: Option<String>,
    /// The engine [default: the first that is found]
    #[arg(long, ignore_case = true)]
    backend: Option<Backend>,
    /// The network of the build's steps [default: bridge]
    #[arg(long, ignore_case = true)]
    network: Option<Network>,
}

pub async fn build(globals: &Globals, args: Args) -> Result<u8> {
    let config = HomeConfig::load(&globals.home)?;
    let agent = chosen_agent(&globals.home, &Choices { agent: args.agent, ..Choices::default() })?;
    let defaults = Build::from_config(&config, agent.unwrap_or_default())?;
    let mut build = Build {
        tag: args.tag.unwrap_or(defaults.tag),
        skills: args.skill,
        network: args.network.unwrap_or(defaults.network),
        ..defaults
    };
    build.args.extend(
        args.build_arg
            .into_iter()
            .filter_map(|EnvFlag { name, value }| Some((name.clone(), value.or_else(|| std::env::var(name).ok())?))),
    );
    build.args.extend(args.base.map(|base| ("BASE_IMAGE".to_owned(), base)));
    if matches!(build.network, Network::None | Network::Restricted) {
        return Err(Error::usage("the build downloads packages, so it needs a network").hint("use bridge or host"));
    }
    let backend = args.backend.or(config.backend.filter(|backend| *backend != Backend::K8s));
    let engine = engine::discover(&globals.home, backend, &Default::default()).await?;
    tracing::info!("Building {} with {}", build.tag, engine.describe());
    engine.build(&build).await?;
    let Image::Present { id } = engine.image(&build.tag).await? else {
        return Err(Error::failure(format!("the build ended without making {}", build.tag)).hint("run it again"));
    };
    globals.report(&json!({"image": build.tag, "id": id}), |out| out.say(format!("Built {}", build.tag)))
}
