//! Reads and checks every input, before anything is started.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use hx_contract::agent::Agent;
use hx_contract::mask::Masker;
use hx_contract::prepared::Chore;
use hx_contract::prices::UsersPrices;
use hx_contract::settings::Settings;
use hx_contract::task::{MAX_REQUIREMENT_BYTES, Task};
use hx_contract::vars::{self, Vars};

use super::endpoint::Endpoint;
use super::fork::ForkInputs;
use crate::{Stop, output};

pub struct Inputs {
    pub vars: Vars,
    pub settings: Settings,
    /// The verify command as the agent may see it. `mask_words` sets it.
    pub shown_verify: Option<String>,
    pub start: Start,
    pub endpoint: Option<Endpoint>,
    pub users_prices: UsersPrices,
    /// What is mounted or restored, and checkpointed.
    pub workspace_root: PathBuf,
    /// The folder that the agent works in. It is the root unless that is a repository around it.
    pub workspace: PathBuf,
    pub output: PathBuf,
    pub is_dry_run: bool,
    pub has_image_skills: bool,
    pub chore: Option<Chore>,
}

pub enum Start {
    Task(Task),
    Fork(Box<ForkInputs>),
}

/// What the agent's conversation begins with.
pub enum FirstWords<'a> {
    Task(&'a Task),
    History(&'a ForkInputs),
}

impl Inputs {
    /// A new run for which no variable names an agent gets `default_agent`.
    pub fn read(vars: &Vars, default_agent: Agent) -> Result<Self, Stop> {
        let output = output::dir(vars);
        let output = fs::canonicalize(&output).unwrap_or(output);
        let is_output = |dir: Option<&str>| dir.and_then(|dir| fs::canonicalize(dir).ok()).as_ref() == Some(&output);
        let workspace_dir = vars.text(vars::WORKSPACE_DIR).or(Some(hx_contract::files::DEFAULT_WORKSPACE_DIR));
        for (name, dir) in [(vars::WORKSPACE_DIR, workspace_dir), (vars::FORK_DIR, vars.text(vars::FORK_DIR))] {
            if is_output(dir) {
                return Err(Stop::bad_input(format!(
                    "{} and {name} are one folder; give each its own",
                    vars::OUTPUT_DIR
                )));
            }
        }
        output::remove_earlier_run(&output);

        vars.switch(vars::REDACT)?;
        let is_dry_run = vars.switch(vars::DRY_RUN)?.unwrap_or(false);
        let chore = vars.parse(vars::CHORE, "nothing", |json| serde_json::from_str(json).ok())?;
        let (start, settings) = match ForkInputs::find(vars)? {
            Some((fork, recorded)) => {
                let (theirs, settings) = (recorded.agent, recorded.overridden_by(vars)?);
                if settings.agent != theirs {
                    let (variable, ours, title) = (vars::AGENT, settings.agent, theirs.title());
                    let complaint =
                        format!("{variable} is {ours}, and the fork holds a session of {title}; leave it unset");
                    return Err(Stop::bad_input(complaint));
                }
                (Start::Fork(Box::new(fork)), settings)
            }
            None if chore.is_some() => (Start::Task(Task::parse("none")?), Settings::default().overridden_by(vars)?),
            None => {
                let task = Task::parse(&requirement(vars)?)?;
                let mut settings = Settings::for_task(&task, vars)?;
                if vars.text(vars::AGENT).is_none() {
                    settings.agent = default_agent;
                }
                (Start::Task(task), settings)
            }
        };
        let users_prices = UsersPrices::read(vars)?;
        let endpoint = Endpoint::read(vars, &settings, &users_prices)?;
        if matches!(start, Start::Fork(_)) || vars.text(vars::SEED_DIR).is_some() {
            let _ = fs::create_dir_all(&settings.workspace_dir);
        }
        let workspace_root =
            fs::canonicalize(&settings.workspace_dir).ok().filter(|dir| dir.is_dir()).ok_or_else(|| {
                let dir = &settings.workspace_dir;
                Stop::bad_input(format!(
                    "the workspace {dir} is not a folder; mount one there or set {}",
                    vars::WORKSPACE_DIR
                ))
            })?;
        let workspace = settings.workspace_subdir.as_ref().map_or(workspace_root.clone(), |it| workspace_root.join(it));
        Ok(Self {
            vars: vars.clone(),
            settings,
            shown_verify: None,
            start,
            endpoint,
            users_prices,
            workspace_root,
            workspace,
            output,
            is_dry_run,
            has_image_skills: vars.switch(vars::IMAGE_SKILLS)?.unwrap_or(true),
            chore,
        })
    }

    /// Where the agent starts. A session that hx did not run may have been in a folder of its repository.
    pub fn start_dir(&self) -> PathBuf {
        let named = self.fork().and_then(|it| fs::canonicalize(it.fork.start_dir.as_ref()?).ok());
        named
            .filter(|dir| dir.starts_with(&self.workspace_root) && dir.is_dir())
            .unwrap_or_else(|| self.workspace.clone())
    }

    /// Masks the verify command and the task, or the messages that a fork adds, before any agent gets them.
    pub fn mask_words(&mut self, masker: &Masker) {
        self.shown_verify = self.settings.masked(masker).verify;
        let texts = match &mut self.start {
            Start::Task(Task::Workflow(text) | Task::Direct { text, .. }) => vec![text],
            Start::Fork(fork) => match &mut fork.task {
                Some(Task::Workflow(text) | Task::Direct { text, .. }) => vec![text],
                None => fork.added.iter_mut().map(|(_, text)| text).collect(),
            },
        };
        for text in texts {
            *text = masker.text(text).into_owned();
        }
    }

    pub fn is_sample(&self) -> bool {
        self.fork().is_some_and(|it| !it.fork.is_resumption)
    }

    pub fn fork(&self) -> Option<&ForkInputs> {
        match &self.start {
            Start::Fork(fork) => Some(fork),
            Start::Task(_) => None,
        }
    }

    pub fn first_words(&self) -> FirstWords<'_> {
        match &self.start {
            Start::Task(task) => FirstWords::Task(task),
            Start::Fork(fork) => fork.task.as_ref().map_or(FirstWords::History(fork), FirstWords::Task),
        }
    }

    /// The fork, if the agent goes on from its conversation.
    pub fn history(&self) -> Option<&ForkInputs> {
        self.fork().filter(|fork| fork.task.is_none())
    }
}

fn requirement(vars: &Vars) -> Result<String, Stop> {
    let (text, file) = (vars::REQUIREMENT, vars::REQUIREMENT_FILE);
    match (vars.string(text), vars.text(file)) {
        (Some(_), Some(_)) => Err(Stop::bad_input(format!("both {text} and {file} are set; set one"))),
        (Some(requirement), None) => Ok(requirement),
        (None, Some(path)) => String::from_utf8(read_file(file, Path::new(path), MAX_REQUIREMENT_BYTES)?)
            .map(|requirement| requirement.replace("\r\n", "\n"))
            .map_err(|_| Stop::bad_input(format!("{file}: {path} is not UTF-8 text; save it as UTF-8"))),
        (None, None) => Err(Stop::bad_input(format!("{text} is not set; set it to the task, or set {file}"))),
    }
}

/// Reads the file that `variable` leads to.
pub(super) fn read_file(variable: &str, path: &Path, limit: u64) -> Result<Vec<u8>, Stop> {
    let bad = |why: String| Stop::bad_input(format!("{variable}: {}: {why}", path.display()));
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(limit.saturating_add(1)).read_to_end(&mut bytes));
    match read.map_err(|error| bad(format!("{error}; check the mount and the path")))? as u64 {
        length if length > limit => Err(bad(format!("it is larger than {} KiB; shorten it", limit >> 10))),
        _ => Ok(bytes),
    }
}
