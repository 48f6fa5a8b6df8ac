//! What an engine needs to build the agent image: the context inside this binary, and the user's additions.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hx_contract::agent::Agent;

use crate::config::{self, HomeConfig, Network};
use crate::error::{AboutPath, Error, Result};

const CONTEXT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/context.tar"));
const CONTAINERFILE: &str = include_str!("../../../Containerfile");
/// The context then has the entrypoint ready built.
const SHIPS_THE_ENTRYPOINT: bool = option_env!("HX_SHIPPED_ENTRYPOINT").is_some();
/// A tar ends with two empty blocks.
const TAR_END_BYTES: usize = 1024;

pub struct Build {
    pub tag: String,
    pub args: BTreeMap<String, String>,
    pub network: Network,
    /// Folders that each hold one skill, or several in subfolders.
    pub skills: Vec<PathBuf>,
    /// Trusted while the image is built, and not by the finished image.
    pub ca_file: Option<PathBuf>,
}

impl Build {
    pub fn from_config(config: &HomeConfig, agent: Agent) -> Result<Self> {
        let (shell, mut args) = (config::shell(), config.build_args.clone().unwrap_or_default());
        // The engines' command lines pass these on by themselves, and their APIs do not.
        args.extend(config::proxies(&shell, |name| args.contains_key(name)).0);
        args.insert("AGENT".into(), agent.to_string());
        let (network, ca_file) = (config.build_network.unwrap_or_default(), config::ca_file(config, &shell)?);
        Ok(Self { tag: config::default_image(agent), args, network, skills: Vec::new(), ca_file })
    }

    /// With nothing to compile, an image that the build needs anyway stands in for Rust's, which is a large download.
    pub fn all_args(&self) -> BTreeMap<String, String> {
        let mut args = self.args.clone();
        let default = CONTAINERFILE.lines().find_map(|line| line.strip_prefix("ARG NODE_IMAGE="));
        let node_image = self.args.get("NODE_IMAGE").map(String::as_str).or(default);
        if let Some(image) = node_image.filter(|_| SHIPS_THE_ENTRYPOINT) {
            args.entry("RUST_IMAGE".into()).or_insert_with(|| image.into());
        }
        args
    }

    pub fn context(&self) -> Result<Vec<u8>> {
        let mut tar = tar::Builder::new(CONTEXT[..CONTEXT.len() - TAR_END_BYTES].to_vec());
        tar.mode(tar::HeaderMode::Deterministic);
        if let Some(file) = &self.ca_file {
            tar.append_path_with_name(file, "images/agent/trust/extra.pem").unreadable(file)?;
        }
        for (dir, number) in self.skills.iter().zip(1..) {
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
