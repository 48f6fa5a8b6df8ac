//! Plans what is to be read, and takes the steps in order. Each keeps its result in the plan or the log.

use std::path::{Path, PathBuf};

use hx_contract::settings::Settings;
use hx_contract::vars;

use super::corrections::Message;
use super::kind::{LearnPlan, Lesson, READER, Stage, Verdict};
use super::memory::Memory;
use super::prompts::{self, MESSAGES_IN_A_PROMPT};
use super::{Depth, Scan, Scope, drafting, outcome, policy, reading};
use crate::error::{AboutPath, Error, Result};
use crate::experiment::kinds::case::{self, Arms, Case, CaseSet, Forks, Selection};
use crate::experiment::{Plan, Runtime, RuntimeRequest, Sampler, Stopped};
use crate::machine::config::{self, Choices, Project};
use crate::machine::git;
use crate::machine::store::{self, Home};
use crate::recorded::run::Launcher;
use crate::recorded::transcript::{Signal, secrets};
use crate::task::treatment::{self, Arm};

/// The messages that are to be read.
const MESSAGES: &str = "messages.json";
const DRAFTS: &str = "drafts";
const BYTES_IN_A_TOKEN: usize = 3;

pub struct Request {
    pub scope: Scope,
    pub cases: PathBuf,
    pub max_cases: usize,
    pub judge_model: Option<String>,
    /// Passes over what earlier days have learned.
    pub is_afresh: bool,
    pub choices: Choices,
    pub pass_secrets: bool,
}

/// What is to be sent, and to which model, before anything is.
pub struct Survey {
    pub plan: LearnPlan,
    unread: Vec<Message>,
    runtime: Option<(Runtime, Launcher)>,
}

impl Survey {
    pub async fn new(home: &Home, request: Request) -> Result<Self> {
        let repository = git::current_repository()?;
        let scan = Scan::of(&request.scope, Depth::Words, &secrets::masker([]))?;
        let memory = if request.is_afresh { Memory::default() } else { Memory::load(home, &repository)? };
        let cases = std::path::absolute(&request.cases).unreadable(&request.cases)?;
        let mut estimates = Vec::from_iter(scan.messages.iter().map(|message| message.estimate));
        estimates.sort_by_key(|estimate| estimate.tokens);
        let mut plan = LearnPlan {
            stage: Stage::Reading,
            lessons: known_lessons(&memory, &cases)?,
            repository,
            cases,
            // Each lesson needs a message of its own.
            max_cases: request.max_cases.min(scan.messages.len()),
            judge_model: request.judge_model.clone(),
            flags: Choices { env: Vec::new(), ..request.choices.clone() },
            reader: None,
            sessions: scan.sessions,
            estimate: estimates.get(estimates.len() / 2).copied().unwrap_or_default(),
            corrections: Vec::new(),
            gaps: Vec::new(),
        };
        let mut unread = Vec::new();
        for message in &scan.messages {
            let mut correction = message.correction.clone();
            match memory.read.get(&correction.key).cloned() {
                Some(meaning) => (correction.mistake, correction.lesson) = (meaning.mistake, meaning.lesson),
                None if correction.words.is_empty() => {}
                None => unread.push(message.clone()),
            }
            if correction.signal != Signal::Said || correction.mistake.is_some() {
                plan.corrections.push(correction);
            }
        }
        let mut survey = Self { plan, unread, runtime: None };
        let Self { plan, unread, .. } = &survey;
        let has_untried = plan.lessons.iter().any(|lesson| !plan.candidates(lesson).is_empty());
        if !unread.is_empty() || !plan.ungrouped().is_empty() || has_untried {
            survey.connect(home, &request, &scan).await?;
        }
        Ok(survey)
    }

    /// Unless the user has chosen, the reader is the agent and the model of the latest session, which have seen such words.
    async fn connect(&mut self, home: &Home, request: &Request, scan: &Scan) -> Result<()> {
        let project = Project::load(&self.plan.repository)?;
        let latest = scan.models.iter().max_by_key(|(_, used)| *used).map(|(agent, _)| *agent);
        let agent = config::chosen_agent(home, &request.choices, &project)?.or(latest).unwrap_or_default();
        let model = scan.models.get(&agent).map(|(_, model)| model.clone());
        let settings = Settings { agent, model, ..Settings::default() };
        let wanted = RuntimeRequest {
            flags: &request.choices,
            model: request.judge_model.as_deref().or(project.judge_model.as_deref()),
            manifest: None,
            settings: &settings,
            has_settings: false,
            pass_secrets: request.pass_secrets,
            project: &project,
            stored: &[],
        };
        self.runtime = Some(Runtime::connect(home, wanted).await?);
        self.plan.reader = Some(settings);
        Ok(())
    }

    /// The model that reads, with its endpoint if that is the user's own. `None` if nothing is sent.
    pub fn destination(&self) -> Result<Option<String>> {
        let Some(((_, launcher), reader)) = self.runtime.as_ref().zip(self.plan.reader.as_ref()) else {
            return Ok(None);
        };
        let used = launcher.setup.settings_over(reader)?;
        let model = used.model.unwrap_or_else(|| format!("the default model of {}", used.agent.title()));
        let url = launcher.setup.vars.text(vars::MODEL_BASE_URL).and_then(|url| reqwest::Url::parse(url).ok());
        Ok(Some(match url.as_ref().and_then(reqwest::Url::host_str) {
            Some(host) => format!("{model} at {host}"),
            None => model,
        }))
    }

    pub fn unread(&self) -> usize {
        self.unread.len()
    }

    pub fn tokens_to_read(&self) -> u64 {
        let bytes: usize = self.unread.chunks(MESSAGES_IN_A_PROMPT).map(|batch| prompts::reading(batch).len()).sum();
        (bytes / BYTES_IN_A_TOKEN) as u64
    }

    pub fn start(self, home: &Home, max_cost: Option<f64>, out: Option<&Path>) -> Result<Sampler> {
        let plan = Plan::new(Box::new(self.plan), Vec::new(), vec![Arm::control(None)], max_cost);
        Sampler::create(home, plan, Vec::from_iter(self.runtime), out, |experiment| {
            store::write_json(&experiment.dir.join(MESSAGES), &self.unread)
        })
    }
}

/// Those of earlier days, and those that a teammate has kept as cases.
fn known_lessons(memory: &Memory, cases: &Path) -> Result<Vec<Lesson>> {
    let mut lessons = Vec::from_iter(memory.lessons.values().cloned());
    let names = if cases.exists() { case::names_in(cases)? } else { Vec::new() };
    for case in names.iter().filter_map(|name| Case::load(cases, name).ok()) {
        let Some(summary) = case.lesson else { continue };
        if lessons.iter().all(|lesson| lesson.case.as_ref() != Some(&case.name)) {
            lessons.retain(|lesson| lesson.name != case.name);
            let (name, case) = (case.name.clone(), Some(case.name));
            lessons.insert(0, Lesson { name, summary, verdict: Verdict::Kept, case, ..Lesson::default() });
        }
    }
    for lesson in &mut lessons {
        if lesson.case.take_if(|name| !Case::is_in(&cases.join(name))).is_some() {
            lesson.because = Some("its case has been removed since, and --afresh would try it again".into());
        }
    }
    Ok(lessons)
}

/// `flags` are those of this command, which may be going on with an earlier one.
pub async fn run(sampler: &mut Sampler, flags: &Choices) -> Result<(), Stopped> {
    let Some(reader) = sampler.experiment.kind::<LearnPlan>().reader.clone() else {
        return Ok(advance(sampler, Stage::Done)?);
    };
    loop {
        let next = match sampler.experiment.kind::<LearnPlan>().stage {
            Stage::Reading => {
                let unread = serde_json::from_slice(&sampler.experiment.folder("").read(MESSAGES)?);
                let unread: Vec<Message> = unread.cannot("read", &sampler.experiment.dir.join(MESSAGES))?;
                reading::read(sampler, &reader, &unread).await?;
                Stage::Grouping
            }
            Stage::Grouping => reading::group(sampler, &reader).await.map(|()| Stage::Drafting)?,
            Stage::Drafting => add_cases(sampler, &reader, flags).await.map(|()| Stage::Sampling)?,
            Stage::Sampling => {
                let sampled = sample(sampler, flags).await;
                keep_cases(sampler)?;
                sampled.map(|()| Stage::Done)?
            }
            Stage::Done => return Ok(()),
        };
        advance(sampler, next)?;
    }
}

fn advance(sampler: &mut Sampler, stage: Stage) -> Result<()> {
    sampler.experiment.kind_mut::<LearnPlan>().stage = stage;
    sampler.experiment.save()
}

/// The samples get the repository's instructions as they are today, so a mistake that those have ended stays away.
async fn add_cases(sampler: &mut Sampler, reader: &Settings, flags: &Choices) -> Result<(), Stopped> {
    let drafts = sampler.experiment.dir.join(DRAFTS);
    store::remove_tree(&drafts).cannot("remove", &drafts)?;
    store::create_private_dir(&drafts)?;
    let repository = sampler.experiment.kind::<LearnPlan>().repository.clone();
    if git::current_repository().ok().as_ref() != Some(&repository) {
        let hint = "run this there";
        return Err(Error::usage(format!("this `hx learn` was started in {}", repository.display())).hint(hint).into());
    }
    let choices = choices_for_samples(sampler, flags);
    drafting::draft(sampler, reader, &choices, &drafts).await?;
    if case::names_in(&drafts)?.is_empty() {
        return Ok(());
    }
    let cases = CaseSet::load(&sampler.home, Selection { dir: &drafts, names: &[], choices: &choices, judged: None })?;
    let control = treatment::instruction_files(&repository, None)?;
    let pass_secrets = sampler.experiment.plan.runtimes[READER].pass_secrets;
    Ok(cases.join(sampler, Arms { control, treatments: Vec::new(), editable: Vec::new() }, pass_secrets).await?)
}

/// The flags of the first start, with the variables that are given again.
fn choices_for_samples(sampler: &Sampler, flags: &Choices) -> Choices {
    let first = &sampler.experiment.kind::<LearnPlan>().flags;
    let is_repeated = |name: &String| flags.env.iter().any(|flag| flag.name == *name);
    let earlier = sampler.experiment.plan.runtimes[READER].choices.env.iter().filter(|flag| !is_repeated(&flag.name));
    Choices { env: earlier.chain(&flags.env).cloned().collect(), ..first.clone() }
}

async fn sample(sampler: &mut Sampler, flags: &Choices) -> Result<(), Stopped> {
    if sampler.experiment.plan.subjects.is_empty() {
        return Ok(());
    }
    tracing::info!("Sampling each case, to see if its mistake comes back.");
    sampler.connect_judges(flags).await?;
    Forks::try_out(sampler).await?;
    sampler.follow_policy(|it| policy::next(&it.plan, &it.log.observations()), |_, _, _| Ok(())).await
}

/// Also after a halt, so that what was paid for is in the repository.
fn keep_cases(sampler: &mut Sampler) -> Result<()> {
    let experiment = &mut sampler.experiment;
    for place in 0..experiment.kind::<LearnPlan>().lessons.len() {
        let plan = experiment.kind::<LearnPlan>();
        let Some(mut lesson) = outcome::sampled(experiment, &plan.lessons[place]) else { continue };
        if matches!(lesson.verdict, Verdict::Kept | Verdict::NotReproduced) {
            lesson.tried = plan.corrections_of(&lesson).map(|correction| correction.key.clone()).collect();
        }
        if lesson.verdict == Verdict::Kept && lesson.case.is_none() {
            lesson.case = Some(Case::load(&experiment.dir.join(DRAFTS), &lesson.name)?.copy_into(&plan.cases)?);
        }
        experiment.kind_mut::<LearnPlan>().lessons[place] = lesson;
        experiment.save()?;
    }
    Memory::update(&sampler.home, experiment.kind(), &[])
}
