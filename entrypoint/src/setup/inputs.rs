//! Reads and checks every input, before anything is started.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use hx_contract::mask::{self, Masker};
use hx_contract::settings::Settings;
use hx_contract::task::{MAX_REQUIREMENT_BYTES, Task};
use hx_contract::vars::{self, Vars};
use serde_json::Value;

use super::endpoint::Endpoint;
use super::fork::ForkInputs;
use super::pi_config::callers_agent_dir;
use crate::{Stop, output};

pub struct Inputs {
    pub vars: Vars,
    pub settings: Settings,
    pub start: Start,
    pub endpoint: Option<Endpoint>,
    pub workspace: PathBuf,
    pub output: PathBuf,
    pub is_dry_run: bool,
}

pub enum Start {
    Task(Task),
    Fork(Box<ForkInputs>),
}

impl Inputs {
    pub fn read(vars: &Vars) -> Result<Self, Stop> {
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
        let (start, settings) = match ForkInputs::read(vars)? {
            Some((fork, recorded)) => (Start::Fork(Box::new(fork)), recorded.overridden_by(vars)?),
            None => {
                let task = Task::parse(&requirement(vars)?)?;
                let settings = Settings::for_task(&task, vars)?;
                (Start::Task(task), settings)
            }
        };
        let endpoint = Endpoint::read(vars, &settings)?;
        if matches!(start, Start::Fork(_)) || vars.text(vars::SEED_DIR).is_some() {
            let _ = fs::create_dir_all(&settings.workspace_dir);
        }
        let workspace = fs::canonicalize(&settings.workspace_dir).ok().filter(|dir| dir.is_dir()).ok_or_else(|| {
            let dir = &settings.workspace_dir;
            Stop::bad_input(format!(
                "the workspace {dir} is not a folder; mount one there or set {}",
                vars::WORKSPACE_DIR
            ))
        })?;
        Ok(Self { vars: vars.clone(), settings, start, endpoint, workspace, output, is_dry_run })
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

/// Knows the secret variables, logins in the URLs that hx is given, and the tokens in pi's `auth.json`.
pub fn masker(vars: &Vars) -> Masker {
    if vars.switch(vars::REDACT) == Ok(Some(false)) {
        return Masker::default();
    }
    let mut more = Vec::new();
    let auth = callers_agent_dir(vars).and_then(|dir| fs::read(dir.join("auth.json")).ok());
    let auth: Value = auth.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
    for login in auth.as_object().into_iter().flat_map(|providers| providers.values()) {
        let tokens = ["key", "access", "refresh"].into_iter().filter_map(|field| login[field].as_str());
        more.extend(tokens.map(|token| ("auth.json".to_owned(), token.to_owned())));
    }
    for name in [vars::SKILLS, vars::MODEL_BASE_URL, vars::NPM_REGISTRY] {
        let urls = vars.list(name).unwrap_or_default();
        let logins = urls.iter().filter(|url| mask::without_url_login(url) != **url);
        let logins = logins.filter_map(|url| Some(url.split_once("://")?.1.split_once('@')?.0));
        more.extend(logins.map(|login| (name.to_owned(), login.to_owned())));
    }
    Masker::new(vars, &more)
}
