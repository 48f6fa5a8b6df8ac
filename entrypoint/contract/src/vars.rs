//! The container's variables: their names, and how their values are read.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::BadInput;

pub const REQUIREMENT: &str = "REQUIREMENT";
pub const REQUIREMENT_FILE: &str = "HX_REQUIREMENT_FILE";
pub const RUN_ID: &str = "HX_RUN_ID";
pub const TIMEOUT_SEC: &str = "HX_TIMEOUT_SEC";
pub const WORKSPACE_DIR: &str = "HX_WORKSPACE_DIR";
/// The folder in the workspace that the agent works in.
pub const WORKSPACE_SUBDIR: &str = "HX_WORKSPACE_SUBDIR";
pub const OUTPUT_DIR: &str = "HX_OUTPUT_DIR";
pub const ENVIRONMENT_NAME: &str = "HX_ENVIRONMENT_NAME";
pub const IMAGE: &str = "HX_IMAGE";
pub const PROVIDER: &str = "HX_PROVIDER";
pub const SCOPE: &str = "HX_SCOPE";
pub const SOURCE: &str = "HX_SOURCE";
pub const EXECUTION_LOCATION: &str = "HX_EXECUTION_LOCATION";

pub const AGENT: &str = "HX_AGENT";
pub const MODEL: &str = "HX_MODEL";
pub const MODEL_BASE_URL: &str = "HX_MODEL_BASE_URL";
/// What pi calls the provider at that URL.
pub const ENDPOINT_PROVIDER: &str = "endpoint";
pub const MODEL_API: &str = "HX_MODEL_API";
pub const MODEL_API_KEY: &str = "HX_MODEL_API_KEY";
pub const MODEL_PRICE: &str = "HX_MODEL_PRICE";
/// Prices by model, as JSON. They outrank `HX_MODEL_PRICE` and the image's own.
pub const PRICES: &str = "HX_PRICES";
pub const MODEL_CONTEXT: &str = "HX_MODEL_CONTEXT";
pub const MODEL_COMPAT: &str = "HX_MODEL_COMPAT";

pub const SKILLS: &str = "HX_SKILLS";
/// Off leaves out the skills that the image brings.
pub const IMAGE_SKILLS: &str = "HX_IMAGE_SKILLS";
pub const NPM_TOKEN: &str = "HX_NPM_TOKEN";
pub const NPM_REGISTRY: &str = "HX_NPM_REGISTRY";
pub const NPM_SCOPE: &str = "HX_NPM_SCOPE";
pub const CRITICAL_SKILLS: &str = "HX_CRITICAL_SKILLS";
pub const EXTRA_PROJECT_SKILL_DIRS: &str = "HX_EXTRA_PROJECT_SKILL_DIRS";
pub const TRACKER_URL: &str = "HX_TRACKER_URL";

pub const LOOP: &str = "HX_LOOP";
pub const MAX_ROUNDS: &str = "HX_MAX_ROUNDS";
pub const MAX_RETRIES: &str = "HX_MAX_RETRIES";
pub const MAX_TOKENS: &str = "HX_MAX_TOKENS";
pub const MAX_COST_USD: &str = "HX_MAX_COST_USD";
pub const VERIFY: &str = "HX_VERIFY";
/// Globs, one a line, that add to the files that `HX_VERIFY` and `HX_CHECK` rest on.
pub const PROTECT: &str = "HX_PROTECT";
/// Globs, one a line, that take from those files.
pub const MAY_EDIT: &str = "HX_MAY_EDIT";
pub const TOOLS: &str = "HX_TOOLS";
pub const CHECKPOINTS: &str = "HX_CHECKPOINTS";
pub const MAX_FILE_MB: &str = "HX_MAX_FILE_MB";
pub const REDACT: &str = "HX_REDACT";
pub const SECRET_VARS: &str = "HX_SECRET_VARS";
pub const TRUST_PROJECT: &str = "HX_TRUST_PROJECT";

pub const FORK_DIR: &str = "HX_FORK_DIR";
pub const PATCH_FILE: &str = "HX_PATCH_FILE";
/// The content of a patch file. Unlike a mount, a variable leaves no sign of the arm for the agent to find.
pub const PATCH: &str = "HX_PATCH";
pub const SETUP: &str = "HX_SETUP";
/// A project's own set-up. `HX_SETUP` takes its place.
pub const INSTALL: &str = "HX_INSTALL";
/// What a container with no agent is to do, as JSON.
pub const CHORE: &str = "HX_CHORE";
/// A JSON file with the other variables, which is removed once it is read.
pub const VARIABLES_FILE: &str = "HX_VARIABLES_FILE";
pub const CHECK: &str = "HX_CHECK";
/// As `HX_PROTECT` and `HX_MAY_EDIT`, for the check alone.
pub const CHECK_PROTECT: &str = "HX_CHECK_PROTECT";
pub const CHECK_MAY_EDIT: &str = "HX_CHECK_MAY_EDIT";
/// A folder that is laid over the workspace for the check, in a container with no agent.
pub const HIDDEN_DIR: &str = "HX_HIDDEN_DIR";
/// Go as far as the first request, send none, and run the check.
pub const DRY_RUN: &str = "HX_DRY_RUN";
/// Checkpoints that fill the empty workspace, for engines that cannot mount the caller's folder.
pub const SEED_DIR: &str = "HX_SEED_DIR";
/// The caller keeps the checkpoints that a run starts from, so its output need not repeat them.
pub const BASE_IS_KEPT: &str = "HX_BASE_IS_KEPT";
/// The user's global git settings, as JSON.
pub const USER_GIT: &str = "HX_USER_GIT";
/// The folders in the workspace that are mounts of the container's own, and hold its dependencies.
pub const OWN_FOLDERS: &str = "HX_OWN_FOLDERS";
/// A file to wait for before any input is read, for engines that deliver inputs after the start.
pub const AWAIT_FILE: &str = "HX_AWAIT_FILE";
/// pi's own variable for the folder that holds `auth.json`.
pub const PI_AGENT_DIR: &str = "PI_CODING_AGENT_DIR";

/// The variables that `settings.json` records. Set in a fork, they override the recording.
pub const RECORDED: [&str; 20] = [
    AGENT,
    MODEL,
    TOOLS,
    SKILLS,
    CRITICAL_SKILLS,
    EXTRA_PROJECT_SKILL_DIRS,
    TRUST_PROJECT,
    WORKSPACE_DIR,
    WORKSPACE_SUBDIR,
    LOOP,
    TIMEOUT_SEC,
    MAX_ROUNDS,
    MAX_RETRIES,
    MAX_TOKENS,
    MAX_COST_USD,
    VERIFY,
    PROTECT,
    MAY_EDIT,
    CHECKPOINTS,
    MAX_FILE_MB,
];

/// A set of variables. An empty value counts as unset unless a reader says otherwise.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Vars(pub BTreeMap<String, String>);

impl Vars {
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.to_owned(), value.to_string());
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn string(&self, name: &str) -> Option<String> {
        self.text(name).map(str::to_owned)
    }

    pub fn list(&self, name: &str) -> Option<Vec<String>> {
        self.list_or_empty(name).filter(|items| !items.is_empty())
    }

    /// Like `list`, but an empty value is an empty list.
    pub fn list_or_empty(&self, name: &str) -> Option<Vec<String>> {
        let items = self.0.get(name)?.split(',').map(str::trim).filter(|item| !item.is_empty());
        Some(items.map(str::to_owned).collect())
    }

    /// One item a line, for items that may hold a comma.
    pub fn lines(&self, name: &str) -> Option<Vec<String>> {
        let lines = self.text(name)?.trim_start_matches('\u{feff}').lines().map(str::trim);
        Some(lines.filter(|line| !line.is_empty()).map(str::to_owned).collect())
    }

    pub fn switch(&self, name: &str) -> Result<Option<bool>, BadInput> {
        self.parse(name, "on or off", parse_switch)
    }

    pub fn whole(&self, name: &str, range: RangeInclusive<u64>) -> Result<Option<u64>, BadInput> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.parse(name, &expected, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    pub fn parse<T>(
        &self,
        name: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, BadInput> {
        self.text(name)
            .map(|text| parse(text).ok_or_else(|| BadInput(format!("{name} is {text:?}; set it to {expected}"))))
            .transpose()
    }
}

pub fn parse_switch(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "on" | "1" | "true" => Some(true),
        "off" | "0" | "false" => Some(false),
        _ => None,
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Vars {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}
