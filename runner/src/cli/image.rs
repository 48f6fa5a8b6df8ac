use std::collections::HashSet;
use std::path::PathBuf;

use anstyle::Style;
use hx_contract::agent::Agent;
use serde_json::json;

use super::Globals;
use crate::error::{Error, Result};
use crate::experiment::Experiment;
use crate::machine::config::{
    Backend, Choices, EnvFlag, HomeConfig, ImageSource, Network, Project, chosen_agent, default_image,
};
use crate::machine::engine::{self, Engine, Removal};
use crate::machine::image::{self, Builder, Entry, Wanted};
use crate::machine::store::Home;
use crate::machine::workspace;
use crate::recorded::text;
use crate::report::display::{BOLD, Out, paint, runs};

#[derive(clap::Subcommand)]
pub enum Command {
    Build(Args),
    /// List the images that hx has made, newest first
    #[command(after_help = "Example:\n  hx image list")]
    #[command(visible_alias = "ls")]
    List(EngineFlag),
    /// Remove the images that no project and no stored run needs. hx builds one again when it is needed
    #[command(after_help = "Example:\n  hx image prune --dry-run")]
    Prune {
        /// Also the newest of each project, and those that stored runs used
        #[arg(long)]
        all: bool,
        /// Only say what would be removed
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        engine: EngineFlag,
    },
}

#[derive(clap::Args)]
pub struct EngineFlag {
    /// The engine [default: the first that is found]
    #[arg(long, ignore_case = true)]
    backend: Option<Backend>,
}

impl EngineFlag {
    async fn connect(&self, home: &Home, config: &HomeConfig) -> Result<Box<dyn Engine>> {
        let backend = self.backend.or(config.backend.filter(|backend| *backend != Backend::K8s));
        engine::discover(home, backend, &Default::default()).await
    }
}

/// Build the agent image from the files inside this binary
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hx image build
  hx image build --agent claude
  hx image build --base docker.io/library/python:3.13-slim --tag localhost/hx-python
  hx image build --toolchain --tag registry.example.com/hx-app
  hx image build --skill ./team-skills --tag registry.example.com/hx-agent")]
pub struct Args {
    #[arg(long, help = format!("The agent to install: {} [default: HX_AGENT, or {}]", Agent::choices(), Agent::default()))]
    agent: Option<Agent>,
    /// Install the agent on top of this image, which holds your toolchain. It must use glibc
    #[arg(long, value_name = "IMAGE")]
    base: Option<String>,
    /// Build on the Containerfile that hx.yaml names, to get an image that you can push for a cluster
    #[arg(long, requires = "tag", conflicts_with_all = ["base", "skill"])]
    toolchain: bool,
    /// Copy a skill, or a folder of skills, into the image
    #[arg(long, value_name = "DIR")]
    skill: Vec<PathBuf>,
    /// Set BASE_IMAGE, RUST_IMAGE, NODE_IMAGE or a proxy variable
    #[arg(long, value_name = "K=V")]
    build_arg: Vec<EnvFlag>,
    /// The image's name [default: localhost/hx-agent, with -AGENT for another agent]
    #[arg(short, long)]
    tag: Option<String>,
    #[command(flatten)]
    engine: EngineFlag,
    /// The network of the build's steps [default: bridge]
    #[arg(long, ignore_case = true)]
    network: Option<Network>,
}

pub async fn dispatch(globals: &Globals, command: Command) -> Result<u8> {
    let config = HomeConfig::load(&globals.home)?;
    match command {
        Command::Build(args) => build(globals, &config, args).await,
        Command::List(engine) => {
            let engine = engine.connect(&globals.home, &config).await?;
            let entries = entries(&Builder::new(&*engine, &globals.home, &config)?, &globals.home).await?;
            globals.report(&entries, |out| show(out, &entries))
        }
        Command::Prune { all, dry_run, engine } => {
            let engine = engine.connect(&globals.home, &config).await?;
            let builder = Builder::new(&*engine, &globals.home, &config)?;
            let mut removed = Vec::new();
            for Entry { name, .. } in image::prunable(entries(&builder, &globals.home).await?, all) {
                if dry_run || builder.images.remove_image(&name).await? == Removal::Gone {
                    removed.push(name);
                }
            }
            globals.report_removed(&Vec::from_iter(removed.iter().map(String::as_str)), "image", dry_run)
        }
    }
}

async fn build(globals: &Globals, config: &HomeConfig, args: Args) -> Result<u8> {
    let project = if args.toolchain { workspace::project_around(".".as_ref())? } else { Project::default() };
    let agent = chosen_agent(&globals.home, &Choices { agent: args.agent, ..Choices::default() }, &project)?;
    let network = args.network.or(config.build_network);
    if matches!(network, Some(Network::None | Network::Restricted)) {
        return Err(Error::usage("the build downloads packages, so it needs a network").hint("use bridge or host"));
    }
    let engine = args.engine.connect(&globals.home, config).await?;
    let mut builder = Builder::new(&*engine, &globals.home, config)?;
    builder.settings.network = network;
    for EnvFlag { name, value } in args.build_arg {
        builder.settings.args.extend(value.or_else(|| std::env::var(&name).ok()).map(|value| (name, value)));
    }
    let tag = args.tag.unwrap_or_else(|| default_image(agent.unwrap_or_default()));
    tracing::info!("Building {tag} with {}", engine.describe());
    let built = if args.toolchain {
        let missing =
            || Error::usage("this repository has no hx.yaml that names a containerfile").hint("run `hx init`");
        let containerfile = Some(project.containerfile.as_ref().ok_or_else(missing)?);
        let built = builder.provide(Wanted { source: &ImageSource::Default, agent, containerfile }).await?;
        builder.images.tag(&built.image.id, &tag).await.map(|()| built)?
    } else {
        builder.build_as_asked(agent.unwrap_or_default(), args.base.as_deref(), &args.skill, &tag).await?
    };
    globals.report(&json!({"image": tag, "id": built.image.id}), |out| out.say(format!("Built {tag}")))
}

async fn entries(builder: &Builder<'_>, home: &Home) -> Result<Vec<Entry>> {
    let of_runs = home.ids("runs").into_iter().filter_map(|id| home.run(&id).manifest().ok()?.image_id);
    let of_experiments = Experiment::all(home).flat_map(|it| it.plan.runtimes).filter_map(|runtime| runtime.image_id);
    image::inventory(builder, &HashSet::from_iter(of_runs.chain(of_experiments))).await
}

fn show(out: &mut Out, entries: &[Entry]) {
    if entries.is_empty() {
        return out.line("No images yet. `hx init` and the first run build them.");
    }
    let lead = |cells: [&str; 4]| String::from_iter(cells.iter().zip([44, 9, 10, 7]).map(|(it, n)| text::pad(it, n)));
    out.line(paint(BOLD, lead(["IMAGE", "SIZE", "MADE", "PRUNE"]) + "PROJECT"));
    for entry in entries {
        let (size, fate) =
            (format!("{} MB", entry.bytes / 1_000_000), if entry.kept_because.is_some() { "no" } else { "yes" });
        let project = entry.project.as_ref().map(|dir| dir.display().to_string()).unwrap_or_default();
        out.fitted(&lead([&entry.name, &size, &runs::age(&entry.created_at), fate]), Style::new(), &project);
    }
    out.line("A size includes the layers that an image shares with others.");
}
