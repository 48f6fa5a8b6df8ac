//! Shows with no model that a case is sound: it fails as it starts, and passes with its solution. The solution takes
//! an agent's place, so its files reach the check in the same way as a sample's.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use hx_checkpoint::Archive;
use hx_contract::agent::Agent;
use hx_contract::envelope::StopReason;
use hx_contract::fork::Check;
use hx_contract::prepared::decides_the_install;
use hx_contract::settings::Settings;
use hx_contract::trace::Event;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::sync::Mutex;

use super::Case;
use super::later_copies::{Found, Search};
use super::solution::{self, Solution};
use crate::error::{Error, Kind, Result};
use crate::experiment::order::{ContainerError, Order};
use crate::machine::commits;
use crate::machine::config::{Choices, ContainerSetup, Network, Project, Purpose};
use crate::machine::engine::INPUT_DIR;
use crate::machine::store::{Home, OutputDir};
use crate::recorded::run::{Interrupt, Launcher, Logins};
use crate::recorded::text;
use crate::task::grader::{Graders, HiddenFiles};

/// A check that gives two answers on the same files cannot grade anything.
const RUNS: usize = 2;
const OUTPUT_LINES: usize = 3;
const OUTPUT_COLUMNS: usize = 300;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Soundness {
    pub sound: bool,
    pub because: String,
    /// What a person should look at, though it is sound.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<String>,
}

/// What decides a launcher: the agent, the network and a case's own toolchain.
type Needs = (Agent, Option<Network>, Option<PathBuf>);

pub struct Verifier<'a> {
    pub(super) home: &'a Home,
    pub(super) repository: &'a Path,
    pub(super) flags: &'a Choices,
    pub(super) interrupt: &'a Interrupt,
    launchers: Mutex<Vec<(Needs, Launcher)>>,
    /// By the hash of their manifests, so that the same dependencies are not installed twice at once.
    installs: RefCell<HashMap<u64, Rc<Mutex<()>>>>,
}

/// A case's files and its image, ready for any number of containers.
struct Prepared<'a> {
    verifier: &'a Verifier<'a>,
    graders: &'a Graders,
    launcher: Launcher,
    settings: Settings,
    fork: OutputDir,
    scratch: TempDir,
}

impl<'a> Verifier<'a> {
    pub fn new(home: &'a Home, repository: &'a Path, flags: &'a Choices, interrupt: &'a Interrupt) -> Self {
        Self { home, repository, flags, interrupt, launchers: Mutex::default(), installs: RefCell::default() }
    }

    /// An error says nothing about the case: the engine failed, or hx was interrupted.
    pub async fn verify(&self, case: &Case) -> Result<Soundness> {
        let found = self.try_case(case).await;
        if self.interrupt.is_raised() {
            return Err(Error::failure("interrupted"));
        }
        match found {
            Err(error) if error.kind == Kind::Usage => Ok(Soundness { because: error.message, ..Soundness::default() }),
            found => found,
        }
    }

    /// Whatever makes the case unsound is an error of usage.
    async fn try_case(&self, case: &Case) -> Result<Soundness> {
        let sound = |because: &str, doubts| Ok(Soundness { sound: true, because: because.into(), doubts });
        let prepared = self.prepare(case).await?;
        if case.graders.check.is_none() {
            return sound("it loads, and has no check; its other graders can only be tried on samples", Vec::new());
        }
        let has_other_graders = !case.graders.judges.is_empty() || case.graders.has_call_rules();
        let before = prepared.check(&prepared.fork).await?;
        if before.passed && !has_other_graders {
            return Err(Error::usage("the check passes already before the change"));
        }
        let start = if before.passed {
            "its check already passes at the start, so its other graders decide"
        } else {
            "it fails as it starts"
        };
        let Some(solution) = case.solution().map_err(as_usage)? else {
            return match before.could_not_start {
                Some(cause) => Err(Error::usage(format!("the check cannot run: {cause}"))),
                None => sound(&format!("{start}, and has no solution to try"), Vec::new()),
            };
        };
        let search = if let Solution::Patch(patch) = &solution { Search::for_patch(patch) } else { None };
        let solved = prepared.solve(solution).await?;
        require_a_pass(&prepared.check(&solved).await?)?;
        // A sample that does nothing would then be lost, and not fail.
        if let Some(cause) = &before.could_not_start {
            return Err(Error::usage(format!("the check cannot run before the change: {cause}")));
        }
        for _ in 1..RUNS {
            if prepared.check(&prepared.fork).await?.passed != before.passed || !prepared.check(&solved).await?.passed {
                return Err(Error::usage("the check is flaky: it both passed and failed on the same files"));
            }
        }
        let doubts = match search {
            Some(search) => prepared.search(&search).await?,
            None => Vec::new(),
        };
        sound(&format!("{start}, and passes with its solution"), doubts)
    }

    /// Its containers get what a sample's check would get.
    pub(super) async fn launcher(&self, agent: Agent, network: Option<Network>, project: &Project) -> Result<Launcher> {
        // No model is called, so there is no gateway.
        let network =
            self.flags.network.or(network).map(|it| if it == Network::Restricted { Network::None } else { it });
        let needs = (agent, network, project.containerfile.as_ref().map(|it| it.file.clone()));
        let mut launchers = self.launchers.lock().await;
        if let Some((_, launcher)) = launchers.iter().find(|(known, _)| *known == needs) {
            return Ok(launcher.clone());
        }
        let flags = Choices { network, allow_hosts: Vec::new(), ..self.flags.clone() };
        let purpose =
            Purpose::Fork { agent, recorded: None, transcripts_model: None, has_settings: true, pass_secrets: false };
        let launcher =
            Launcher::connect(self.home, ContainerSetup::resolve(self.home, &flags, project, purpose)?, None).await?;
        launchers.push((needs, launcher.clone()));
        Ok(launcher)
    }

    async fn prepare(&'a self, case: &'a Case) -> Result<Prepared<'a>> {
        if !case.commit.is_empty()
            && let Some(why) = commits::fetch_missing(self.repository, &[&case.commit])?.remove(&case.commit)
        {
            return Err(Error::usage(why));
        }
        let opened = case.open(self.home, self.repository, case.anchor, self.flags).map_err(as_usage)?;
        let (mut cut, scratch) = (opened.cut()?, self.home.scratch()?);
        let fork = OutputDir::new(&scratch.path().join("fork"));
        cut.settings.custom_endpoint = false;
        cut.write(fork.path())?;
        let project = case.project_over(Project::load(self.repository)?);
        let launcher = self.launcher(cut.settings.agent, case.surroundings.network, &project).await?;
        let mut settings = launcher.setup.settings_over(&cut.settings)?;
        if let Some(setup) = &case.setup {
            settings = settings.set_up_by(setup.clone());
        }
        let archive = fork.archive(None)?.unwrap_or_default();
        if let Some(dir) = &case.graders.hidden {
            let hidden = HiddenFiles::read(dir)?;
            hidden.refuse_if_in(&archive)?;
            hidden.write(&scratch.path().join("hidden"))?;
        }
        let lock = self.installs.borrow_mut().entry(hash_of_manifests(&archive, &settings)).or_default().clone();
        let installing = lock.lock().await;
        let installed = launcher.with_dependencies_of_fork(fork.path(), &settings, Logins::Given, self.interrupt).await;
        drop(installing);
        let launcher = installed.map_err(|error| Error {
            message: format!("its dependencies cannot be installed: {}", last_lines(&error.message)),
            ..error
        })?;
        Ok(Prepared { verifier: self, graders: &case.graders, launcher, settings, fork, scratch })
    }
}

impl Prepared<'_> {
    async fn check(&self, files: &OutputDir) -> Result<Check> {
        self.check_with(self.graders, files, self.graders.hidden.as_ref().map(|_| "hidden")).await
    }

    /// `hidden` names a folder in the scratch one.
    async fn check_with(&self, graders: &Graders, files: &OutputDir, hidden: Option<&str>) -> Result<Check> {
        let hidden = hidden.map(|name| self.scratch.path().join(name));
        let order = Order::for_check(&self.launcher, self.settings.clone(), graders, files, hidden)?;
        self.carry_out(order).await?.check().ok_or_else(|| Error::failure("the container did not run the check"))
    }

    /// Returns a folder like a sample's. A script that was written for Harbor expects to be in `/solution`.
    async fn solve(&self, solution: Solution) -> Result<OutputDir> {
        let (folder, script) = (solution::FOLDER, solution::SCRIPT);
        let ending = if matches!(solution, Solution::Script(_)) { " || true" } else { "" };
        solution.into_files(&self.settings.workspace_dir).write(&self.fork.path().join(folder))?;
        let script = format!(
            "dir={INPUT_DIR}/fork/{folder}; [ -w /{folder} ] && cp -R $dir/. /{folder} && dir=/{folder}; bash $dir/{script}{ending}"
        );
        self.carry_out(Order::for_solution(&self.launcher, self.settings.clone(), self.fork.path(), script)).await
    }

    /// Returns the doubts.
    async fn search(&self, search: &Search) -> Result<Vec<String>> {
        let (top, archive) = (&self.settings.workspace_dir, self.fork.archive(None)?.unwrap_or_default());
        search.hidden_files().write(&self.scratch.path().join("search"))?;
        let graders = Graders { check: Some(search.command(top)), ..Graders::default() };
        let output = self.check_with(&graders, &self.fork, Some("search")).await?.output;
        let mut doubts = Vec::new();
        for found in search.read(&output, |path| path.strip_prefix(top).is_ok_and(|path| archive.has(path))) {
            match found {
                Found::Project(path) => {
                    return Err(Error::usage(format!("its image holds the solution, in {path}; take that copy out")));
                }
                Found::Similar(path) => doubts.push(format!("An agent could copy lines of the solution from {path}.")),
            }
        }
        Ok(doubts)
    }

    async fn carry_out(&self, order: Order) -> Result<OutputDir> {
        if self.verifier.interrupt.is_raised() {
            return Err(Error::failure("interrupted"));
        }
        let output = OutputDir::new(&self.scratch.path().join(crate::machine::store::new_id()));
        let ran = order.carry_out(&output, self.verifier.interrupt).await;
        ran.map_err(|(ContainerError::NoStart(error) | ContainerError::Fatal(error))| error)?;
        let result = output.result()?;
        // The result's message is cut to one line.
        let message = match output.events().pop() {
            Some(Event::Finished { detail, .. }) => last_lines(&detail),
            _ => result.msg.unwrap_or_default(),
        };
        match result.data.stop_reason {
            Some(StopReason::DryRun) => Ok(output),
            Some(StopReason::BadInput) => Err(Error::usage(message)),
            _ => Err(Error::failure(message)),
        }
    }
}

fn require_a_pass(check: &Check) -> Result<()> {
    let why = match check {
        Check { passed: true, .. } => return Ok(()),
        Check { could_not_start: Some(cause), .. } => format!("the check cannot run: {cause}"),
        Check { tampered, .. } if !tampered.is_empty() => {
            format!("the solution passes only by changing protected files: {}", tampered.join(", "))
        }
        Check { output, .. } => format!("the check fails with the solution too: {}", last_lines(output)),
    };
    Err(Error::usage(why))
}

fn as_usage(error: Error) -> Error {
    Error { kind: Kind::Usage, ..error }
}

fn last_lines(output: &str) -> String {
    let lines = Vec::from_iter(output.lines().map(str::trim).filter(|line| line.contains(char::is_alphanumeric)));
    text::fit(&lines[lines.len().saturating_sub(OUTPUT_LINES)..].join(" | "), OUTPUT_COLUMNS)
}

fn hash_of_manifests(archive: &Archive, settings: &Settings) -> u64 {
    let (mut hasher, command) = (DefaultHasher::new(), settings.install.as_deref().unwrap_or_default());
    for (path, _) in archive.files().filter(|(path, _)| decides_the_install(path, command)) {
        (path, archive.read(path).ok()).hash(&mut hasher);
    }
    hasher.finish()
}
