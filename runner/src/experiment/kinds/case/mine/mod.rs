//! Turns merged work into cases. A commit's tests become the hidden files, and its other changes the solution.

mod candidate;
mod history;
mod memory;
mod writer;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::json;

use self::candidate::{Candidate, Splitter};
use self::memory::Memory;
use self::writer::Writer;
use super::{Case, Soundness, Verifier, file, names_in, task_draft};
use crate::error::{AboutPath, Error, Kind, Result};
use crate::experiment::Spent;
use crate::machine::config::{self, Network, PROJECT_FILE, Project};

pub struct Request {
    pub dir: PathBuf,
    pub revisions: Vec<String>,
    pub last: usize,
    pub max_cases: usize,
    pub check: Option<String>,
    pub writer: Option<String>,
    pub max_cost: Option<f64>,
    pub jobs: usize,
    /// Commits that an earlier run rejected are tried again.
    pub retries: bool,
    pub is_dry_run: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Mined {
    /// In a dry run, the candidates.
    pub cases: Vec<Kept>,
    pub rejected: Vec<Rejected>,
    pub commits: usize,
    /// The commits that change both code and tests.
    pub candidates: usize,
    /// The candidates that were not reached.
    pub untried: Vec<String>,
    /// How many of the rejections say nothing about their commit, since a container failed.
    pub failures: usize,
    pub spent: Spent,
    /// Why some tasks are still their commits' messages.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unwritten: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Kept {
    pub name: String,
    pub solution: String,
    pub is_new: bool,
    pub review: Vec<String>,
}

#[derive(Serialize)]
pub struct Rejected {
    pub commit: String,
    pub because: String,
    /// Only a candidate has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

pub struct Progress {
    pub tried: usize,
    pub candidates: usize,
    pub kept: usize,
}

struct Miner<'a> {
    verifier: &'a Verifier<'a>,
    request: &'a Request,
    check: &'a str,
    mined: RefCell<Mined>,
}

pub async fn mine(verifier: &Verifier<'_>, request: &Request, show: &dyn Fn(Progress)) -> Result<Mined> {
    let project = Project::load(verifier.repository)?;
    let check = request.check.as_ref().or(project.verify.as_ref()).ok_or_else(|| {
        Error::usage("nothing says how the tests are run")
            .hint(format!("run `hx init`, which writes that to {PROJECT_FILE}, or give --check CMD"))
    })?;
    let commits = history::commits(verifier.repository, &request.revisions, request.last)?;
    let (splitter, mut earlier) = (Splitter::new(verifier.repository, &project), earlier_cases(request));
    let (mut mined, mut candidates) = (Mined { commits: commits.len(), ..Mined::default() }, Vec::new());
    for commit in &commits {
        match splitter.split(commit) {
            Ok(candidate) => candidates.push(candidate),
            Err(because) => mined.rejected.push(Rejected { commit: commit.hash.clone(), because, name: None }),
        }
    }
    mined.candidates = candidates.len();
    let mut due = Vec::new();
    for candidate in &candidates {
        let solution = candidate.commit.clone();
        match earlier.remove(&solution) {
            Some(case) => mined.cases.push(Kept { name: case.name, solution, is_new: false, review: case.review }),
            None if request.is_dry_run => {
                let review = candidate.doubts_about(&candidate.description);
                mined.cases.push(Kept { name: candidate.name.clone(), solution, is_new: true, review });
            }
            None => due.push(candidate),
        }
    }

    let miner = Miner { verifier, request, check, mined: RefCell::new(mined) };
    let writer = match &request.writer {
        Some(model) if !request.is_dry_run => Some(Writer::connect(verifier, &project, model, request.max_cost).await?),
        _ => None,
    };
    if !due.is_empty() {
        miner.try_all(&project, &due, show).await?;
    }
    if let Some(writer) = writer {
        miner.rewrite_all(&writer, &candidates).await?;
    }
    let mut mined = miner.mined.into_inner();
    let places = HashMap::<&String, usize>::from_iter(commits.iter().map(|commit| &commit.hash).zip(0..));
    mined.cases.sort_by_key(|case| places[&case.solution]);
    mined.rejected.sort_by_key(|rejected| places[&rejected.commit]);
    Ok(mined)
}

/// By the commit that each was mined from.
fn earlier_cases(request: &Request) -> HashMap<String, Case> {
    let names = names_in(&request.dir).unwrap_or_default();
    let cases = names.iter().filter_map(|name| Case::load(&request.dir, name).ok());
    cases.filter_map(|case| Some((case.mined_from.clone()?, case))).collect()
}

impl Miner<'_> {
    fn wants_more(&self) -> bool {
        self.mined.borrow().cases.len() < self.request.max_cases && !self.verifier.interrupt.is_raised()
    }

    async fn try_all(&self, project: &Project, due: &[&Candidate<'_>], show: &dyn Fn(Progress)) -> Result<()> {
        let Verifier { home, flags, .. } = *self.verifier;
        let agent = config::chosen_agent(home, flags, project)?.unwrap_or_default();
        let launcher = self.verifier.launcher(agent, Some(Network::Restricted), project).await?;
        let (setup, Project { setup: install, protect, may_edit, .. }) = (&launcher.setup, project);
        let conditions =
            json!([self.check, install, protect, may_edit, launcher.image_id(), setup.choices.env, setup.network]);
        let (memory, tried) = (Memory::open(home, &conditions)?, Cell::new(0));
        let report =
            || show(Progress { tried: tried.get(), candidates: due.len(), kept: self.mined.borrow().cases.len() });
        report();
        let trials = stream::iter(due).map(async |candidate| {
            self.try_one(candidate, &memory).await?;
            tried.set(tried.get() + 1);
            report();
            Result::<()>::Ok(())
        });
        // No trial is dropped halfway, which would leave its container behind.
        let results: Vec<Result<()>> = trials.buffer_unordered(self.request.jobs).collect().await;
        results.into_iter().collect()
    }

    async fn try_one(&self, candidate: &Candidate<'_>, memory: &Memory) -> Result<()> {
        let Candidate { commit, name, .. } = candidate;
        let found = match memory.recall(commit).filter(|found| found.sound || !self.request.retries) {
            Some(found) => Ok(found.clone()),
            None if self.wants_more() => {
                let found = self.verify(candidate).await;
                if let Ok(found) = &found {
                    memory.note(commit, found)?;
                    tracing::info!("{name}: {}", found.because);
                }
                found
            }
            None => {
                self.mined.borrow_mut().untried.push(commit.clone());
                return Ok(());
            }
        };
        let has_room = self.mined.borrow().cases.len() < self.request.max_cases;
        let mut mined = self.mined.borrow_mut();
        let rejected = |because| Rejected { commit: commit.clone(), because, name: Some(name.clone()) };
        match found {
            Ok(Soundness { sound: false, because, .. }) => mined.rejected.push(rejected(because)),
            Ok(Soundness { doubts, .. }) if has_room => {
                let mut draft = candidate.draft(self.request.dir.join(name), self.check)?;
                draft.review = [candidate.doubts_about(&candidate.description), doubts].concat();
                match draft.refuse_if_taken() {
                    Ok(()) => {
                        draft.store()?;
                        mined.cases.push(Kept {
                            name: name.clone(),
                            solution: commit.clone(),
                            is_new: true,
                            review: draft.review,
                        });
                    }
                    Err(error) => mined.rejected.push(rejected(error.message)),
                }
            }
            Err(error) if !self.verifier.interrupt.is_raised() => {
                mined.failures += 1;
                mined.rejected.push(rejected(format!("it could not be tried: {error}")));
            }
            Ok(_) => {
                tracing::info!("{name} is not kept, since --max-cases is reached.");
                mined.untried.push(commit.clone());
            }
            Err(_) => mined.untried.push(commit.clone()),
        }
        Ok(())
    }

    async fn verify(&self, candidate: &Candidate<'_>) -> Result<Soundness> {
        let scratch = self.verifier.home.scratch()?;
        let stored = candidate.draft(scratch.path().join(&candidate.name), self.check).and_then(|draft| draft.store());
        match stored.and_then(|()| Case::load(scratch.path(), &candidate.name)) {
            Ok(case) => self.verifier.verify(&case).await,
            Err(error) if error.kind == Kind::Usage => Ok(Soundness { because: error.message, ..Soundness::default() }),
            Err(error) => Err(error),
        }
    }

    /// A prompt that a person or a writer has changed stays, so a second run goes on where the first one stopped.
    async fn rewrite_all(&self, writer: &Writer<'_>, candidates: &[Candidate<'_>]) -> Result<()> {
        let mut cases = earlier_cases(self.request);
        let with_cases = candidates.iter().filter_map(|candidate| Some((candidate, cases.remove(&candidate.commit)?)));
        let due = Vec::from_iter(with_cases.filter(|(candidate, case)| case.prompt == Some(candidate.prompt())));
        // Each call may spend all that is left, so a budget holds only for one at a time.
        let jobs = if self.request.max_cost.is_some() { 1 } else { self.request.jobs };
        let calls = stream::iter(due).map(async |(candidate, case)| {
            let written = match (self.verifier.interrupt.is_raised(), writer.has_money()) {
                (true, _) => Err(Error::failure("interrupted")),
                (_, false) => Err(Error::failure("--max-cost is reached")),
                (false, true) => writer.write(candidate).await,
            };
            match written {
                Ok(prompt) => self.replace_prompt(candidate, case, &prompt),
                Err(error) => {
                    self.mined.borrow_mut().unwritten.push(format!("{}: {error}", case.name));
                    Ok(())
                }
            }
        });
        let ended = calls.buffer_unordered(jobs).try_collect().await;
        self.mined.borrow_mut().spent = writer.spent.get();
        ended
    }

    fn replace_prompt(&self, candidate: &Candidate, mut case: Case, prompt: &str) -> Result<()> {
        let outdated = candidate.doubts_about(&candidate.description);
        case.review.retain(|doubt| !outdated.contains(doubt));
        let review = [candidate.doubts_about(prompt), case.review].concat();
        // A task that starts with a slash could pass for a command.
        let lead = if prompt.starts_with('/') { "Task: " } else { "" };
        let [prompt_file, review_file] = [file::PROMPT, file::REVIEW].map(|name| case.dir.join(name));
        fs::write(&prompt_file, format!("{lead}{prompt}\n")).cannot("write", &prompt_file)?;
        let _ = fs::remove_file(&review_file);
        if !review.is_empty() {
            fs::write(&review_file, task_draft::review_page(&review)).cannot("write", &review_file)?;
        }
        tracing::info!("{}: the writer has written its task", case.name);
        if let Some(kept) = self.mined.borrow_mut().cases.iter_mut().find(|kept| kept.name == case.name) {
            kept.review = review;
        }
        Ok(())
    }
}
