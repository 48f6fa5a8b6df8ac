//! An agent for the fake engine. A test says how it does on what it was given, and this leaves the matching trace.

use std::collections::BTreeMap;

use hx_contract::envelope::StopReason;
use hx_contract::fork::{Check, Fork};
use hx_contract::overlay::{Entry, Overlay};
use hx_contract::trace::Event;
use hx_contract::{files, vars};
use sha2::{Digest, Sha256};

use super::{Started, Step};
use crate::machine::store::OutputDir;

pub const COST_USD: f64 = 0.01;

/// What one container was given. Whatever it lacks is empty.
#[derive(Default)]
pub struct Given {
    pub task: String,
    /// The text of `AGENTS.md`.
    pub instructions: String,
    pub note: String,
    pub check: String,
    pub model: String,
    /// The names and contents of all its files.
    files: String,
}

pub enum Outcome {
    Passes,
    Fails,
    /// With no check, as a proposer does.
    Says(String),
    /// The provider fails after one response.
    IsLost,
}

impl Outcome {
    pub fn passes_if(does_the_work: bool) -> Self {
        if does_the_work { Self::Passes } else { Self::Fails }
    }
}

impl Given {
    fn to(started: &Started) -> Self {
        let var = |name| started.vars.string(name).unwrap_or_default();
        let given =
            Self { note: var(vars::PATCH), check: var(vars::CHECK), model: var(vars::MODEL), ..Self::default() };
        if started.input.is_file() {
            return Self { task: std::fs::read_to_string(&started.input).unwrap(), ..given };
        }
        let folder = OutputDir::new(&started.input);
        let fork: Fork = serde_json::from_slice(&folder.read(files::FORK).unwrap()).unwrap();
        let files = files_of(&folder);
        Self {
            task: fork.task.unwrap_or_default(),
            instructions: files.get("AGENTS.md").and_then(Entry::text).unwrap_or_default().into(),
            files: format!("{files:?}"),
            ..given
        }
    }

    fn check_step(&self, outcome: &Outcome) -> Option<Step> {
        let passed = matches!(outcome, Outcome::Passes);
        let check = Check { passed, exit_code: Some((!passed).into()), ..Check::unfinished(String::new()) };
        (!self.check.is_empty()).then_some(Step::Check(check))
    }
}

/// Those of its checkpoint, with its arm's laid over them.
fn files_of(fork: &OutputDir) -> BTreeMap<String, Entry> {
    let archive = fork.archive(None).unwrap().unwrap();
    let mut all = BTreeMap::new();
    for (path, _) in archive.files() {
        let content = archive.read(path).unwrap().unwrap_or_default();
        all.insert(path.display().to_string(), Some(Entry::File { content, executable: false }));
    }
    if let Ok(overlay) = fork.read(files::OVERLAY) {
        all.extend(serde_json::from_slice::<Overlay>(&overlay).unwrap().files);
    }
    all.into_iter().filter_map(|(path, entry)| Some((path, entry?))).collect()
}

pub fn steps(started: &Started, behave: impl Fn(&Given) -> Outcome) -> Vec<Step> {
    let given = Given::to(started);
    if started.vars.text(vars::DRY_RUN).is_some() {
        return given.check_step(&Outcome::Fails).into_iter().chain([Step::End(StopReason::DryRun, "")]).collect();
    }
    let hash = hex::encode(Sha256::digest(format!("{}{}", given.files, given.note)));
    let mut steps = vec![
        Step::Trace(Event::Request { turn: 0, hash, base_hash: None }),
        Step::Trace(Event::Responding { turn: 0 }),
        Step::spent(COST_USD),
    ];
    let outcome = behave(&given);
    steps.extend(given.check_step(&outcome));
    match outcome {
        Outcome::Passes | Outcome::Fails => steps.push(Step::End(StopReason::Done, "")),
        Outcome::Says(summary) => steps.extend([Step::Summarise(summary), Step::End(StopReason::Done, "")]),
        Outcome::IsLost => steps.push(Step::End(StopReason::ProviderError, "the provider said no")),
    }
    steps
}
