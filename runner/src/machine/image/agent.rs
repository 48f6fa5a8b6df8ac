//! The agent's image, from the files inside this binary, and laying its agent over other images.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use hx_contract::agent::Agent;
use sha2::{Digest, Sha256};

use super::builder::{BASE_IMAGE, Bases};
use super::labels::{self, Kind};
use super::{Builder, Provided};
use crate::error::{AboutPath, Error, Result};
use crate::machine::config::default_image;
use crate::machine::engine::{Build, Image};

const CONTEXT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/context.tar"));
const CONTAINERFILE: &str = include_str!("../../../../Containerfile");
/// The context then has the entrypoint ready built.
const SHIPS_THE_ENTRYPOINT: bool = option_env!("HX_SHIPPED_ENTRYPOINT").is_some();
/// A tar ends with two empty blocks.
const TAR_END_BYTES: usize = 1024;

const SHIPPED_ENTRYPOINT: &str = "images/agent/shipped/hx-entrypoint";

/// The hash of the context. `images/build.sh` arrives at the same, so that hx takes its images for its own.
pub(super) static OUR_SOURCE: LazyLock<String> = LazyLock::new(|| {
    let hashes =
        BTreeMap::from_iter(files_of_context().map(|(name, content)| (name, hex::encode(Sha256::digest(content)))));
    let listing = String::from_iter(hashes.iter().map(|(name, hash)| format!("{hash}  {name}\n")));
    hex::encode(&Sha256::digest(listing)[..8])
});

pub(super) fn whose_default(name: &str) -> Option<Agent> {
    Agent::ALL.into_iter().find(|agent| name.strip_suffix(":latest").unwrap_or(name) == default_image(*agent))
}

pub(super) fn default_of(argument: &str) -> Option<&'static str> {
    CONTAINERFILE.lines().find_map(|line| line.strip_prefix("ARG ")?.strip_prefix(argument)?.strip_prefix('='))
}

/// The sources, each with its path.
pub(super) fn files_of_context() -> impl Iterator<Item = (String, &'static [u8])> {
    let mut archive = tar::Archive::new(std::io::Cursor::new(CONTEXT));
    let entries = archive.entries_with_seek().into_iter().flatten().flatten();
    let files = entries.filter(|entry| entry.header().entry_type().is_file()).map(|entry| {
        let content = &CONTEXT[entry.raw_file_position() as usize..][..entry.size() as usize];
        (String::from_utf8_lossy(&entry.path_bytes()).into_owned(), content)
    });
    Vec::from_iter(files.filter(|(name, _)| name != SHIPPED_ENTRYPOINT)).into_iter()
}

/// An image that someone built by hand does not say what from, and counts as current while its entrypoint will do.
fn is_current(image: &Image) -> bool {
    labels::can_prepare(image) && image.labels.get(labels::SOURCE).is_none_or(|source| *source == *OUR_SOURCE)
}

fn plain_name(agent: Agent, source: &str) -> String {
    format!("{}:{source}", default_image(agent))
}

impl Builder<'_> {
    /// The image `name`, with this hx's agent. Whatever the user added to an earlier one is kept.
    pub(super) async fn up_to_date(&self, name: &str, agent: Option<Agent>) -> Result<Provided> {
        let earlier = self.fetch(name).await?;
        if is_current(&earlier.image) {
            return Ok(earlier);
        }
        let own = earlier.image.labels.get(labels::AGENT).and_then(|name| name.parse().ok());
        let agent = own.or(whose_default(name)).or(agent).unwrap_or_default();
        let plain = self.plain(agent, Some(&earlier.image)).await?;
        let source = earlier.image.labels.get(labels::SOURCE).map_or("none", String::as_str);
        let was_plain = self.images.find(&plain_name(agent, source)).await?.is_some_and(|it| it.id == earlier.image.id);
        if was_plain && whose_default(name).is_some() {
            self.images.tag(&plain.image.id, name).await?;
            return Ok(Provided { name: earlier.name, ..plain });
        }
        self.laid_once(&plain, &earlier, None).await
    }

    /// The agent's image with nothing added.
    pub(super) async fn plain(&self, agent: Agent, earlier: Option<&Image>) -> Result<Provided> {
        let name = plain_name(agent, &OUR_SOURCE);
        if let Some(found) = self.find(&name).await? {
            return Ok(found);
        }
        tracing::info!("Building {} for this version of hx. That takes a few minutes, once.", default_image(agent));
        // The first agent's bases serve the others.
        let sibling = self.images.find(&default_image(Agent::default())).await?;
        self.build_from_source(agent, &name, &[], self.bases_after(earlier.or(sibling.as_ref()))).await
    }

    /// `hx image build`. `skills` are folders that each hold one skill, or several in subfolders.
    pub async fn build_as_asked(
        &self,
        agent: Agent,
        base: Option<&str>,
        skills: &[PathBuf],
        tag: &str,
    ) -> Result<Provided> {
        let earlier = self.images.find(&default_image(agent)).await?;
        if let Some(base) = base {
            let plain = self.plain(agent, earlier.as_ref()).await?;
            return self.lay(&plain, base, skills, tag, None).await;
        }
        let built = self.build_from_source(agent, tag, skills, self.bases_after(earlier.as_ref())).await?;
        if skills.is_empty() && whose_default(tag) == Some(agent) {
            self.images.tag(&built.image.id, &plain_name(agent, &OUR_SOURCE)).await?;
        }
        Ok(built)
    }

    async fn build_from_source(&self, agent: Agent, tag: &str, skills: &[PathBuf], bases: Bases) -> Result<Provided> {
        let mut args = bases.args_with_proxies();
        args.insert("AGENT".into(), agent.to_string());
        // With nothing to compile, an image that the build needs anyway stands in for Rust's, which is a large download.
        if SHIPS_THE_ENTRYPOINT
            && let Some(node) = bases.args.get("NODE_IMAGE").map(String::as_str).or(default_of("NODE_IMAGE"))
        {
            args.entry("RUST_IMAGE".into()).or_insert(node.into());
        }
        let mut labels = labels::made_here(self.home, None)?;
        labels.extend([
            (labels::SOURCE.into(), OUR_SOURCE.clone()),
            (labels::AGENT.into(), agent.to_string()),
            bases.label(),
        ]);
        let (context, network) = (self.context(skills)?, bases.network.unwrap_or_default());
        let build = Build { tag: tag.to_owned(), context, file: "Containerfile", args, labels, network };
        self.images.build(build).await.map_err(|error| {
            error.hint(
                "the build needs the base images and the Debian, npm and Rust package registries; \
                 `hx image build --build-arg` names other bases",
            )
        })?;
        self.just_made(tag).await
    }

    pub(super) async fn laid_once(
        &self,
        agent: &Provided,
        base: &Provided,
        project: Option<&Path>,
    ) -> Result<Provided> {
        let name = labels::name_of(Kind::Toolchain, &[&agent.image.id, &base.image.id]);
        if let Some(found) = self.find(&name).await? {
            return Ok(found);
        }
        tracing::info!("Laying the agent over {}", base.name);
        self.lay(agent, &base.name, &[], &name, project).await
    }

    async fn lay(
        &self,
        agent: &Provided,
        base: &str,
        skills: &[PathBuf],
        tag: &str,
        project: Option<&Path>,
    ) -> Result<Provided> {
        let bases = self.bases_after(Some(&agent.image));
        let mut args = bases.args_with_proxies();
        args.retain(|name, _| !name.ends_with("_IMAGE"));
        args.extend([("AGENT_IMAGE".into(), agent.name.clone()), (BASE_IMAGE.into(), base.to_owned())]);
        let mut labels = labels::made_here(self.home, project)?;
        for label in [labels::INTERFACE.0, labels::SOURCE, labels::AGENT, labels::BASES] {
            labels.extend(agent.image.labels.get(label).map(|value| (label.to_owned(), value.clone())));
        }
        let (context, network) = (self.context(skills)?, bases.network.unwrap_or_default());
        let build =
            Build { tag: tag.to_owned(), context, file: "images/agent/lay.Containerfile", args, labels, network };
        self.images.build(build).await.map_err(|error| {
            error.hint(
                "the agent needs a base with glibc, and with apt, dnf, or else bash and git; Alpine does not work",
            )
        })?;
        self.just_made(tag).await
    }

    fn context(&self, skills: &[PathBuf]) -> Result<Vec<u8>> {
        let mut tar = tar::Builder::new(CONTEXT[..CONTEXT.len() - TAR_END_BYTES].to_vec());
        tar.mode(tar::HeaderMode::Deterministic);
        if let Some(file) = &self.ca_file {
            tar.append_path_with_name(file, "images/agent/trust/extra.pem").unreadable(file)?;
        }
        for (dir, number) in skills.iter().zip(1..) {
            let dir = dir.canonicalize().unreadable(dir)?;
            // A skill is named after its folder if it does not say, and two folders may share a name.
            let target =
                Path::new("images/team-skills").join(number.to_string()).join(dir.file_name().unwrap_or_default());
            let mut walk = ignore::WalkBuilder::new(&dir);
            let walk = walk.standard_filters(false).follow_links(true).sort_by_file_path(Path::cmp);
            let mut has_skill = false;
            for entry in walk.filter_entry(|entry| entry.file_name() != ".git").build() {
                let path = entry.unreadable(&dir)?.into_path();
                has_skill |= path.ends_with("SKILL.md");
                tar.append_path_with_name(&path, target.join(path.strip_prefix(&dir).unwrap_or(&path)))
                    .unreadable(&path)?;
            }
            if !has_skill {
                return Err(Error::usage(format!("{} holds no SKILL.md", dir.display()))
                    .hint("give --skill a skill's folder, or a folder of skills"));
            }
        }
        tar.into_inner().cannot("pack", Path::new("the build context"))
    }
}
