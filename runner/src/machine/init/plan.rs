//! Joins the projects of a repository into one toolchain, one install command and one test command.

use std::path::Path;

use hx_contract::agent::Agent;

use super::devcontainer::{self, Base};
use super::part::{DEPS, Part, make_target, word};
use super::repository::Repository;
use super::versions::{DEFAULT, Tool, numbers};
use super::{go, java, node, python, rust};
use crate::error::{Error, Result};

pub const DEFAULT_BASE: &str = "docker.io/library/debian:bookworm-slim";
/// Where the dependencies go in an image that hx describes.
pub const DEPS_FOLDER: &str = "/opt/deps";
/// Where they go in the repository's own image, which has made no folder for them.
const DEPS_FOLDER_ELSEWHERE: &str = "/var/tmp/hx";
const MAX_PROJECTS: usize = 12;

/// What the command line says, which outranks what the repository says.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub verify: Option<String>,
    pub agent: Option<Agent>,
    pub base: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Plan {
    pub toolchain: Vec<Tool>,
    /// The dev container's image, the default one, or the dev container's Dockerfile.
    pub base: Base,
    /// The arguments of `hx-install`.
    pub packages: Vec<String>,
    pub from_npm: Vec<String>,
    pub env: Vec<(&'static str, String)>,
    /// Each is a list of steps, all of which must succeed.
    pub setup: Vec<String>,
    pub verify: Vec<String>,
    pub agent: Option<Agent>,
    pub notes: Vec<String>,
    /// What is wrong with a manifest that the rest would be a guess without.
    pub broken: Option<String>,
}

impl Plan {
    pub fn detect(top: &Path, overrides: &Overrides) -> Result<Self> {
        let repository = Repository::read(top)?;
        let parts = parts(&repository);
        let base = match &overrides.base {
            Some(image) if devcontainer::is_image_name(image) => Base::Image(image.clone()),
            Some(image) => {
                return Err(Error::usage(format!("--base {image:?} is not the name of an image"))
                    .hint(format!("give one such as {DEFAULT_BASE}")));
            }
            None => devcontainer::detect(&repository).unwrap_or(Base::Image(DEFAULT_BASE.to_owned())),
        };
        let toolchain = toolchain(&repository, &parts);
        let extras = parts.iter().flat_map(|part| &part.packages).map(|name| (*name).to_owned());
        let mut plan = Self {
            packages: unique(toolchain.iter().filter_map(package).chain(extras), Clone::clone),
            from_npm: unique(parts.iter().filter_map(|part| part.from_npm.clone()), |it| {
                it.rsplit_once('@').map(|it| it.0.to_owned())
            }),
            env: unique(parts.iter().flat_map(|part| part.env.clone()), |(name, _)| *name),
            setup: parts.iter().flat_map(|part| in_folder(part, &part.setup)).collect(),
            verify: parts.iter().flat_map(|part| in_folder(part, part.verify.as_slice())).collect(),
            agent: overrides.agent,
            notes: Vec::new(),
            broken: repository.broken.get().cloned(),
            toolchain,
            base,
        };
        if let Some(verify) = &overrides.verify {
            plan.verify = vec![verify.trim().to_owned()];
        } else if !plan.verify.is_empty() {
            for part in parts.iter().filter(|part| part.verify.is_none()) {
                let folder = if part.folder.is_empty() { "the top folder" } else { &part.folder };
                repository.note(format!("No tests were found for the {} project in {folder}.", part.tools[0].name));
            }
        } else if let Some(make) = make_target(&repository.top()) {
            plan.verify = vec![make];
        }
        if plan.verify.iter().any(|step| step.starts_with("make ") || step == "make") {
            plan.packages = unique(plan.packages.into_iter().chain(["make".to_owned()]), Clone::clone);
        }
        plan.place_dependencies(&repository);
        if repository.top().has(".gitmodules") {
            repository
                .note("The repository has submodules. If the tests need them, run `git submodule update --init`.");
        }
        Ok(Self { notes: repository.notes(), ..plan })
    }

    fn place_dependencies(&mut self, repository: &Repository) {
        let mut folder = DEPS_FOLDER;
        if let Base::Dockerfile { file, .. } = &self.base {
            folder = DEPS_FOLDER_ELSEWHERE;
            // hx does not edit that file, so each command sets the variables itself.
            let export = format!("export {}", self.assignments(&[]).join(" "));
            for steps in [&mut self.setup, &mut self.verify] {
                if !steps.is_empty() && !self.env.is_empty() {
                    steps.insert(0, export.clone());
                }
            }
            if !self.packages.is_empty() {
                let names = Vec::from_iter(self.toolchain.iter().map(|tool| tool.name)).join(", ");
                repository.note(format!(
                    "{file} has to provide {names}. `hx init --base IMAGE` installs them over an image instead."
                ));
            }
            self.toolchain = Vec::from_iter(self.toolchain.iter().map(|tool| Tool::newest(tool.name, file)));
        }
        let values = self.env.iter_mut().map(|(_, value)| value);
        for text in self.setup.iter_mut().chain(&mut self.verify).chain(values) {
            *text = text.replace(DEPS, folder);
        }
    }

    /// `NAME=value` for each variable, as both a shell and `ENV` read it. `more_path` follows the projects' own folders.
    pub fn assignments(&self, more_path: &[&str]) -> Vec<String> {
        let (path, rest): (Vec<_>, Vec<_>) = self.env.iter().partition(|(name, _)| *name == "PATH");
        let path = Vec::from_iter(path.iter().map(|(_, folder)| folder.as_str()).chain(more_path.iter().copied()));
        let mut assignments = Vec::new();
        if !path.is_empty() {
            assignments.push(format!("PATH={}:$PATH", path.join(":")));
        }
        for (name, value) in rest {
            assignments.push(if value.contains(' ') {
                format!("{name}=\"{value}\"")
            } else {
                format!("{name}={value}")
            });
        }
        assignments
    }
}

fn parts(repository: &Repository) -> Vec<Part> {
    let languages = [node::detect, python::detect, rust::detect, go::detect, java::detect];
    let mut parts = Vec::from_iter(languages.iter().flat_map(|detect| detect(repository)));
    if parts.is_empty() {
        parts.extend(python::without_manifest(repository).or_else(|| java::without_manifest(repository)));
    }
    if parts.is_empty() {
        repository.note("No Python, Node, Rust, Go or Java project was found. If your tests need more than a shell and git, install it in .hx/Containerfile.");
    }
    if parts.len() > MAX_PROJECTS {
        let left_out = Vec::from_iter(parts.drain(MAX_PROJECTS..).map(|part| part.folder)).join(", ");
        repository.note(format!("hx sets up {MAX_PROJECTS} projects at most. These are left out: {left_out}."));
    }
    parts
}

/// One version of each tool: the first that a file asks for. Go takes the newest, since each module names its oldest.
fn toolchain(repository: &Repository, parts: &[Part]) -> Vec<Tool> {
    let mut tools: Vec<Tool> = Vec::new();
    for tool in parts.iter().flat_map(|part| &part.tools) {
        let Some(kept) = tools.iter_mut().find(|kept| kept.name == tool.name) else {
            tools.push(tool.clone());
            continue;
        };
        let (Some(version), Some(kept_version)) = (&tool.version, &kept.version) else { continue };
        if tool.name == "go" {
            if numbers(version) > numbers(kept_version) {
                *kept = tool.clone();
            }
        } else if kept.from == DEFAULT {
            *kept = tool.clone();
        } else if version != kept_version && tool.from != DEFAULT {
            repository.note(format!(
                "{} calls for {} {version}, but the image has one version: {kept_version}, from {}.",
                tool.from, tool.name, kept.from
            ));
        }
    }
    tools
}

/// As conda-forge names it. `None` for what npm installs.
pub fn package(tool: &Tool) -> Option<String> {
    let name = match tool.name {
        "npm" | "pnpm" | "yarn" => return None,
        "node" => "nodejs",
        "java" => "openjdk",
        name => name,
    };
    Some(tool.version.as_ref().map_or(name.to_owned(), |version| format!("{name}={version}")))
}

/// A project in a folder below runs in a shell of its own.
fn in_folder(part: &Part, steps: &[String]) -> Vec<String> {
    if part.folder.is_empty() || steps.is_empty() {
        return steps.to_vec();
    }
    let folder = if part.folder.starts_with('-') { format!("./{}", part.folder) } else { part.folder.clone() };
    vec![format!("(cd {} && {})", word(&folder), steps.join(" && "))]
}

fn unique<T, K: PartialEq>(items: impl Iterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<T> {
    let mut kept: Vec<T> = Vec::new();
    for item in items {
        if !kept.iter().any(|earlier| key(earlier) == key(&item)) {
            kept.push(item);
        }
    }
    kept
}
