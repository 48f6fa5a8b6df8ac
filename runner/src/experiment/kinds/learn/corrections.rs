//! Goes through the sessions on all cores, and takes out what the user said after each response.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, SystemTime};

use hx_contract::agent::Agent;
use hx_contract::mask::Masker;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Scope, prompts};
use crate::error::{AboutPath, Error, Result};
use crate::experiment::Estimate;
use crate::recorded::transcript::{Opening, Remark, Signal, Source, Transcript, secrets};

const MAX_THREADS: usize = 8;
const WORDS_BYTES: usize = 1500;

/// Until a model has read it, one that was only said may be any message.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Correction {
    /// The same in every copy of the session, and on every day.
    pub key: String,
    pub source: PathBuf,
    pub agent: Agent,
    /// Up to this byte, the file has the corrected response and nothing of the correction.
    pub end: u64,
    pub turn: u64,
    pub signal: Signal,
    /// Masked, and cut in the middle if they are long.
    pub words: String,
    /// What the agent did wrong, as a model put it.
    pub mistake: Option<String>,
    pub lesson: Option<String>,
}

/// A correction with what a model needs to understand it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Message {
    pub correction: Correction,
    /// The agent's last calls and words.
    pub context: String,
    /// What the responses that it follows spent.
    #[serde(skip)]
    pub estimate: Estimate,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Only interruptions, rejections and rewinds.
    Structure,
    Words,
}

#[derive(Default)]
pub struct Scan {
    pub sessions: usize,
    /// By file, and then in order.
    pub messages: Vec<Message>,
    /// Each agent's latest, with when that was used.
    pub(super) models: BTreeMap<Agent, (i64, String)>,
    unreadable: Vec<Error>,
}

impl Scan {
    /// `masker` also learns the secrets that the sessions show.
    pub fn of(scope: &Scope, depth: Depth, masker: &Masker) -> Result<Self> {
        let next = AtomicUsize::new(0);
        let work = || {
            let mut scan = Self::default();
            while let Some(path) = scope.files.get(next.fetch_add(1, Ordering::Relaxed)) {
                if let Err(error) = scan.add(path, scope, depth, masker) {
                    scan.unreadable.push(error);
                }
            }
            scan
        };
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let mut all = Self::default();
        thread::scope(|scope| {
            for thread in Vec::from_iter((0..threads).map(|_| scope.spawn(work))) {
                all.absorb(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
        });
        all.messages.sort_by(|a, b| a.correction.source.cmp(&b.correction.source));
        // A session that was resumed or forked repeats its history in another file.
        let mut seen = HashSet::new();
        all.messages.retain(|message| seen.insert(message.correction.key.clone()));
        if depth == Depth::Words {
            // One session may show the credential file whose secret another only quotes.
            for Message { correction, context, .. } in &mut all.messages {
                correction.words = masker.text(&correction.words).into_owned();
                *context = masker.text(context).into_owned();
            }
        }
        match all.unreadable.iter().min_by_key(|error| &error.message) {
            Some(error) if scope.is_named() && scope.files.len() == 1 => return Err(error.clone()),
            Some(error) if scope.is_named() => {
                tracing::warn!("{} of the files are skipped; for example, {error}", all.unreadable.len());
            }
            // Agents leave files that hold only a title or a setting.
            _ => {}
        }
        Ok(all)
    }

    fn absorb(&mut self, other: Self) {
        self.sessions += other.sessions;
        self.messages.extend(other.messages);
        self.unreadable.extend(other.unreadable);
        other.models.into_iter().for_each(|(agent, used)| self.note_model(agent, used));
    }

    fn note_model(&mut self, agent: Agent, used: (i64, String)) {
        if self.models.get(&agent).is_none_or(|latest| *latest < used) {
            self.models.insert(agent, used);
        }
    }

    fn add(&mut self, path: &Path, scope: &Scope, depth: Depth, masker: &Masker) -> Result<()> {
        let opening = Opening::of(path).unreadable(path)?.ok_or_else(|| {
            Error::usage(format!("{} is no session of Claude Code, Codex or pi", path.display()))
                .hint("`hx sessions` lists those on this machine")
        })?;
        if !scope.has(&opening) {
            return Ok(());
        }
        let agent = opening.agent;
        if depth == Depth::Structure && !opening.may_have_a_stop().unreadable(path)? {
            self.sessions += 1;
            return Ok(());
        }
        let transcript = Source::of_file(path).read()?;
        self.sessions += 1;
        let mut remarks = transcript.remarks();
        remarks.retain(|it| (depth == Depth::Words || it.signal != Signal::Said) && !is_too_old(it, scope));
        if depth == Depth::Words && !remarks.is_empty() {
            masker.learn(secrets::secrets_read_in(&transcript));
        }
        if let Some((model, remark)) = transcript.session.model.clone().zip(remarks.last()) {
            self.note_model(agent, (time_of(remark).unwrap_or(0), model));
        }
        for remark in &remarks {
            let correction = Correction {
                key: key_of(remark, path),
                source: path.to_owned(),
                agent,
                end: remark.end(),
                turn: remark.turn,
                signal: remark.signal,
                words: prompts::abridged(&masker.text(&remark.words), WORDS_BYTES),
                mistake: None,
                lesson: None,
            };
            self.messages.push(match depth {
                Depth::Structure => Message { correction, context: String::new(), estimate: Estimate::default() },
                Depth::Words => Message {
                    correction,
                    context: prompts::context(&remark.responses, masker),
                    estimate: estimate_of(remark, &transcript),
                },
            });
        }
        Ok(())
    }
}

/// In milliseconds since 1970.
fn time_of(remark: &Remark) -> Option<i64> {
    remark.last().span.map(|span| span.start)
}

fn is_too_old(remark: &Remark, scope: &Scope) -> bool {
    let time = time_of(remark)
        .and_then(|time| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(time.try_into().ok()?)));
    time.zip(scope.not_before).is_some_and(|(time, earliest)| time < earliest)
}

fn key_of(remark: &Remark, path: &Path) -> String {
    // Ids can be as short as a count, so with no time only the file tells two remarks apart.
    let when = time_of(remark).map_or_else(|| format!("{} {}", path.display(), remark.turn), |time| time.to_string());
    let digest = Sha256::digest(format!("{when}\n{}\n{}", remark.last().id(), remark.words));
    hex::encode(&digest[..12])
}

fn estimate_of(remark: &Remark, transcript: &Transcript) -> Estimate {
    let turns = remark.responses.len() as u64;
    Estimate::after(transcript, remark.turn.saturating_sub(turns), Some(turns))
}
