//! `checkpoints/` and `changes.patch`, written off the event loop so that a signal is still heard.

use std::io;
use std::path::{Path, PathBuf};

use hx_checkpoint::{Recorded, Recorder};
use hx_contract::mask::Masker;
use hx_contract::trace::{Event, SECRET_IN_FILES};
use hx_contract::{files, settings};
use tokio::task::{JoinHandle, spawn_blocking};

use super::Trace;

type Recording = JoinHandle<(Recorder, io::Result<Recorded>)>;

pub struct Checkpoints {
    /// Exactly one of these two holds the recorder, until the changes are written.
    idle: Option<Recorder>,
    busy: Option<(u64, Recording)>,
    are_kept: bool,
    has_started: bool,
    has_baseline: bool,
    patch: PathBuf,
}

impl Checkpoints {
    pub fn new(mode: settings::Checkpoints, workspace: &Path, output: &Path, scratch: &Path, masker: &Masker) -> Self {
        let are_kept = mode != settings::Checkpoints::Off;
        // The patch needs the first checkpoint even when none is kept.
        let dir = if are_kept { output } else { scratch }.join(files::CHECKPOINTS);
        let with_ignored = mode == settings::Checkpoints::All;
        let recorder = Recorder::new(workspace, &dir, with_ignored, vec![output.to_owned()], masker.clone());
        let patch = output.join(files::CHANGES);
        Self { idle: Some(recorder), busy: None, are_kept, has_started: false, has_baseline: false, patch }
    }

    pub fn start(&mut self, turn: u64) {
        if (self.are_kept || !self.has_started)
            && let Some(mut recorder) = self.idle.take()
        {
            let is_first = !std::mem::replace(&mut self.has_started, true);
            self.has_baseline |= is_first;
            let record = move || {
                let recorded = recorder.record(turn);
                (recorder, recorded)
            };
            self.busy = Some((turn, spawn_blocking(record)));
        }
    }

    /// Waits for the checkpoint in progress, if there is one. A failure costs only that checkpoint.
    pub async fn settle(&mut self, trace: &mut Trace) {
        let Some((turn, task)) = &mut self.busy else { return };
        let (turn, joined) = (*turn, task.await);
        self.busy = None;
        let recorded = joined.map_err(io::Error::other).and_then(|(recorder, recorded)| {
            self.has_baseline &= recorded.is_ok() || recorder.has_recorded();
            self.idle = Some(recorder);
            recorded
        });
        match recorded {
            Ok(Recorded { checkpoint, with_secrets }) => {
                if self.are_kept {
                    trace.event(Event::Checkpoint { turn, tree: checkpoint.tree });
                }
                if !with_secrets.is_empty() {
                    let files = with_secrets[..with_secrets.len().min(10)].join(", ");
                    trace.warn(format!("{SECRET_IN_FILES} {files}; checkpoints and {} are not masked", files::CHANGES));
                }
            }
            Err(error) => trace.event(Event::CheckpointFailed { turn, detail: error.to_string() }),
        }
    }

    /// A patch that cannot be made is left out with a warning: none is better than a wrong one.
    pub async fn write_changes(&mut self, trace: &mut Trace) {
        self.settle(trace).await;
        let Some(recorder) = self.idle.take().filter(|_| self.has_started) else { return };
        if !self.has_baseline {
            return trace.warn(format!("there is no {}, since the first checkpoint failed", files::CHANGES));
        }
        let patch = self.patch.clone();
        let write = move || {
            let mut with_secrets = Vec::new();
            super::replace(&patch, |file| recorder.write_changes(file.try_clone()?).map(|found| with_secrets = found))?;
            Ok(with_secrets)
        };
        match spawn_blocking(write).await.unwrap_or_else(|error| Err(io::Error::other(error))) {
            Ok(with_secrets) if with_secrets.is_empty() => {}
            Ok(files) => {
                trace.warn(format!("{SECRET_IN_FILES} {}; {} is not masked", files.join(", "), files::CHANGES))
            }
            Err(error) => trace.warn(format!("cannot write {}: {error}", files::CHANGES)),
        }
    }
}
