//! The cases of one experiment: first as far as they can be known with no engine and no checkout, and then started.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hx_contract::settings::Settings;

use super::Case;
use super::base::{CaseChange, Sources};
use super::forks::{Arms, Forks};
use super::start::folder_name;
use crate::error::{Error, Result};
use crate::experiment::{Estimate, Kind, Plan, Runtime, RuntimeRequest, Sampler, Skipped, Subject};
use crate::machine::config::{Choices, Network, Project};
use crate::machine::store::{Home, OutputDir};
use crate::machine::{commits, git};
use crate::recorded::compare::Rule;
use crate::recorded::run::Launcher;
use crate::recorded::transcript::Source;
use crate::task::treatment::{AgentPlace, Arm, Revisions, Treatment};

pub struct Selection<'a> {
    pub dir: &'a Path,
    /// With none, every case.
    pub names: &'a [String],
    pub choices: &'a Choices,
    /// A change that the cases are to judge. They are then taken from before it.
    pub judged: Option<&'a Revisions>,
}

/// What an experiment on cases is given besides its arms.
pub struct Terms<'a> {
    pub kind: Box<dyn Kind>,
    pub expect: Vec<Rule>,
    pub pass_secrets: bool,
    pub max_cost: Option<f64>,
    pub out: Option<&'a Path>,
}

pub struct CaseSet {
    pub repository: PathBuf,
    pub subjects: Vec<Subject>,
    /// Those that are to be sampled, by their place in `subjects`.
    pub live: BTreeMap<usize, LiveCase>,
    pub(super) choices: Choices,
    pub(super) sources: Sources,
}

/// How one arm of a case runs.
pub(super) struct Planned {
    pub runtime: usize,
    /// Set if they are not the control's.
    pub own_settings: Option<Settings>,
}

pub struct LiveCase {
    pub case: Case,
    pub settings: Settings,
    /// By its recording.
    pub(super) estimate: Estimate,
}

impl CaseSet {
    /// A case that cannot be read is set aside.
    pub fn load(home: &Home, selection: Selection) -> Result<Self> {
        Self::load_in(home, git::current_repository()?, selection)
    }

    /// The same for a repository that hx was not started in.
    pub fn load_in(home: &Home, repository: PathBuf, selection: Selection) -> Result<Self> {
        let Selection { dir, names, choices, judged } = selection;
        let sources = match judged {
            Some(revisions) => Sources::before(home, &repository, dir, revisions)?,
            None => Sources::as_they_are(&repository, dir)?,
        };
        if let Some(unknown) = names.iter().find(|name| !sources.folders.contains_key(*name)) {
            return Err(Error::usage(format!("there is no case {unknown} in {}", dir.display()))
                .hint("`hx case list` shows the cases"));
        }
        let (mut subjects, mut live) = (Vec::new(), BTreeMap::new());
        for (name, folders) in sources.folders.iter().filter(|(name, _)| names.is_empty() || names.contains(*name)) {
            let load = |folder: &PathBuf| {
                let case = Case { project: Some(sources.project.clone()), ..Case::load(folder, name)? };
                let (settings, start) = (case.settings(home, &repository, choices)?, case.start(case.anchor)?);
                Ok(LiveCase { case, settings, estimate: start.estimate })
            };
            let loaded = load(&folders[0]).or_else(|error: Error| folders.get(1).map_or(Err(error), load));
            let mut subject = Subject { name: name.clone(), ..Subject::default() };
            match loaded {
                Ok(found) => {
                    let Case { task, graders, setup, .. } = found.case.clone();
                    subject = Subject { task, graders, setup, ..subject };
                    live.insert(subjects.len(), found);
                }
                // It could not have judged anything, and would bar the change that clears it away.
                Err(_) if sources.was_removed(name) => continue,
                Err(error) => subject.skipped = Some(Skipped::Broken(error.message)),
            }
            subjects.push(subject);
        }
        if subjects.is_empty() {
            return Err(Error::usage(format!("{} holds no case", dir.display())).hint("`hx case add` makes one"));
        }
        Ok(Self { repository, subjects, live, choices: choices.clone(), sources })
    }

    /// What the judged change did to cases.
    pub fn changes(&self) -> &[CaseChange] {
        &self.sources.changes
    }

    pub fn set_aside(&mut self, number: usize, why: Skipped) {
        self.live.remove(&number);
        self.subjects[number].skipped = Some(why);
    }

    /// Comes after whatever else sets cases aside, so that only those that will run need their commit.
    /// It fetches those that this clone lacks.
    pub fn require_commits(&mut self) -> Result<()> {
        let commits = Vec::from_iter(self.live.values().map(|live| live.case.commit.as_str()));
        let missing = commits::fetch_missing(&self.repository, &commits)?;
        let lacking = self.live.iter().filter_map(|(number, live)| Some((*number, missing.get(&live.case.commit)?)));
        for (number, why) in Vec::from_iter(lacking) {
            self.set_aside(number, Skipped::Broken(why.clone()));
        }
        Ok(())
    }

    /// Arm 0 is the control, and the treatments follow. `Forks::try_out` must come before the first sample.
    pub async fn start(mut self, home: &Home, arms: Arms, terms: Terms<'_>) -> Result<Sampler> {
        self.require_commits()?;
        let estimates = self.estimates(home, &arms.treatments)?;
        if arms.treatments.iter().any(Treatment::is_an_agent) {
            for live in self.live.values_mut() {
                live.settings = live.case.task_settings(home, &self.repository, &self.choices)?;
            }
        }
        let planned =
            Vec::from_iter([Arm::control(None)].into_iter().chain(arms.treatments.iter().map(Treatment::arm)));
        let (runtimes, runtime_of) = self.connect(home, &arms.treatments, terms.pass_secrets).await?;
        let plan =
            Plan { expect: terms.expect, ..Plan::new(terms.kind, self.subjects.clone(), planned, terms.max_cost) };
        Sampler::create(home, plan, runtimes, terms.out, |experiment| {
            Forks::plan(home, experiment, &self, arms, &runtime_of, &estimates)
        })
    }

    /// The same for an experiment that is under way and has planned these arms. The cases follow its own subjects.
    pub async fn join(mut self, sampler: &mut Sampler, arms: Arms, pass_secrets: bool) -> Result<()> {
        self.require_commits()?;
        let (home, first) = (sampler.home.clone(), sampler.experiment.plan.subjects.len());
        self.live = self.live.into_iter().map(|(number, live)| (first + number, live)).collect();
        let (runtimes, mut runtime_of) = self.connect(&home, &arms.treatments, pass_secrets).await?;
        let estimates = self.estimates(&home, &arms.treatments)?;
        let places = Vec::from_iter(runtimes.into_iter().map(|runtime| sampler.add_runtime(runtime)));
        runtime_of.values_mut().for_each(|planned| planned.runtime = places[planned.runtime]);
        let experiment = &mut sampler.experiment;
        experiment.plan.subjects.append(&mut self.subjects);
        experiment.log.note_subjects(&experiment.plan);
        Forks::plan(&home, experiment, &self, arms, &runtime_of, &estimates)
    }

    /// With how each arm of each case runs.
    async fn connect(
        &self,
        home: &Home,
        treatments: &[Treatment],
        pass_secrets: bool,
    ) -> Result<(Vec<(Runtime, Launcher)>, BTreeMap<(usize, usize), Planned>)> {
        let project = Project::load(&self.sources.project)?;
        let models = Vec::from_iter([None].into_iter().chain(treatments.iter().map(|it| it.arm().model)));
        let (mut runtimes, mut known, mut planned) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
        for (number, live) in &self.live {
            let (flags, project) = (live.case.choices(&self.choices), live.case.project_over(project.clone()));
            let surroundings = (flags.network == Some(Network::Restricted), &live.case.surroundings.containerfile);
            for (arm, model) in models.iter().map(Option::as_deref).enumerate() {
                let own = match arm {
                    0 => None,
                    _ => treatments[arm - 1].own_choices(&flags, live.settings.agent)?,
                };
                let own_settings = own.as_ref().map(|own| live.case.task_settings(home, &self.repository, own));
                let own_settings = own_settings.transpose()?;
                let (flags, settings) =
                    (own.as_ref().unwrap_or(&flags), own_settings.as_ref().unwrap_or(&live.settings));
                let key = (settings.agent, settings.model.clone(), model, flags.is_another_agent, surroundings);
                let runtime = *known.entry(key).or_insert(runtimes.len());
                if runtime == runtimes.len() {
                    let request = RuntimeRequest {
                        flags,
                        model,
                        manifest: None,
                        settings,
                        has_settings: true,
                        pass_secrets,
                        project: &project,
                        stored: &[],
                    };
                    runtimes.push(Runtime::connect(home, request).await?);
                }
                planned.insert((*number, arm), Planned { runtime, own_settings });
            }
        }
        Ok((runtimes, planned))
    }
}

impl LiveCase {
    /// Where its samples look for instructions: as its settings say, and where its recording stood if that is elsewhere.
    pub fn places(&self) -> Vec<AgentPlace> {
        let own = AgentPlace::of(&self.settings);
        let mut places = Vec::new();
        if self.case.prompt.is_none() {
            let fork = OutputDir::new(&self.case.dir.join(folder_name(self.case.anchor)));
            // A history that cannot be read sets the case aside as soon as it is opened.
            let history = Source::of_folder(fork).read_history().ok();
            let folders = history.iter().flat_map(|it| [it.folder_at(0), it.folder_at(self.case.anchor)]).flatten();
            let inside =
                folders.filter_map(|it| Path::new(it).strip_prefix(&self.settings.workspace_dir).ok()?.to_str());
            places.extend(inside.filter(|folder| *folder != own.folder).map(|folder| own.moved_to(folder)));
        }
        places.insert(0, own);
        places.dedup();
        places
    }
}
