//! Cuts a transcript at an anchor, and writes the folder that a sample starts from. Nothing from after the
//! anchor goes in: no later message, no later checkpoint, and no result.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Component, Path, PathBuf};

use hx_checkpoint::{INDEX, Index};
use hx_contract::fork::{Fork, NUDGE};
use hx_contract::patch::{Patch, Role};
use hx_contract::settings::Settings;
use hx_contract::trace::Event;
use hx_contract::{FORMAT_VERSION, files};
use serde::{Deserialize, Serialize};

use crate::error::{Context, Error, Result};
use crate::store::{self, OutputDir};
use crate::transcript::{Anchor, Format, Source, Transcript, dialect};
use crate::workspace;

/// A workspace at or inside one of these would hide what the container needs.
const SYSTEM_DIRS: [&str; 13] = [
    "/bin", "/dev", "/etc", "/hx", "/lib", "/lib64", "/opt/hx", "/output", "/proc", "/sbin", "/sys", "/tmp/hx",
    "/usr/bin",
];

pub struct Cut<'a> {
    pub anchor: Anchor,
    pub fork: Fork,
    pub settings: Settings,
    /// Plain statements of how a sample differs from the recording.
    pub caveats: Vec<String>,
    /// The session is hx's own, and is cut as it is.
    pub is_exact: bool,
    /// Files that tell the patch or the future, and so stay out of a copy of the user's folder.
    pub withheld: Vec<PathBuf>,
    transcript: &'a Transcript,
    files: Files<'a>,
}

enum Files<'a> {
    Checkpoint(&'a OutputDir, Index),
    CopyOf(PathBuf),
    None,
}

/// What a fork's workspace holds.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Restored {
    pub tree: Option<String>,
    pub left_out: Vec<String>,
}

pub fn checkpoints(folder: &OutputDir, turn: Option<u64>) -> Result<Option<Index>> {
    let name = format!("{}/{INDEX}", files::CHECKPOINTS);
    Ok(if folder.has(&name) { Index::parse(&folder.read(&name)?, turn)? } else { None })
}

impl<'a> Cut<'a> {
    /// `copy_of` is a folder to use in place of a checkpoint.
    pub fn new(source: &'a Source, transcript: &'a Transcript, anchor: Anchor, copy_of: Option<&Path>) -> Result<Self> {
        let folder = source.folder.as_ref();
        let recorded = folder.map(OutputDir::settings).transpose()?.flatten();
        let is_exact =
            recorded.is_some() && transcript.format == Format::PiSession && transcript.session.header.is_some();
        let mut caveats = Vec::new();
        let mut settings = recorded.unwrap_or_else(|| settings_for_foreign(transcript));
        if !is_exact {
            caveats.push(match transcript.format {
                format if format.is_pi() => {
                    "The system prompt, tools and skills are this image's, not the recording's.".into()
                }
                format => format!(
                    "The {} is continued by a different agent (pi), with its own system prompt and tools.",
                    format.name()
                ),
            });
            let lost = Vec::from_iter(dialect::lost_in_conversion(transcript, anchor.turn));
            if !lost.is_empty() {
                caveats
                    .push(format!("The model had these at the anchor, and a sample lacks them: {}.", lost.join(", ")));
            }
        }
        if !is_usable_workspace(&settings.workspace_dir) {
            let unusable = std::mem::replace(&mut settings.workspace_dir, files::DEFAULT_WORKSPACE_DIR.into());
            caveats.push(format!(
                "The workspace is at {}, since a container cannot have one at {unusable}.",
                settings.workspace_dir
            ));
        }
        let index = folder.map(|folder| checkpoints(folder, Some(anchor.turn))).transpose()?.flatten();
        let files = match (copy_of, folder.zip(index)) {
            (Some(dir), _) => {
                caveats.push(format!(
                    "No checkpoints are used: the files are {} as it is now, not as it was at the anchor.",
                    dir.display()
                ));
                Files::CopyOf(workspace::existing(dir)?)
            }
            (None, Some((folder, index))) => Files::Checkpoint(folder, index),
            (None, None) => Files::None,
        };

        let mut fork = Fork { version: FORMAT_VERSION, turn: anchor.turn, keep_prompt: is_exact, ..Fork::default() };
        for event in folder.filter(|_| is_exact).map(OutputDir::events).unwrap_or_default() {
            match event {
                Event::Round { turn, progress, .. } if turn == anchor.turn => fork.progress = progress,
                // After a retry, the last request is the one that was answered.
                Event::Request { turn, hash, .. } if turn == anchor.turn => fork.request_hash = Some(hash),
                _ => {}
            }
        }
        let last = transcript.line(false).into_iter().rfind(|step| step.turn <= anchor.turn);
        let ends_on_the_model = last.and_then(|step| step.response()).is_some_and(|response| response.calls.is_empty());
        fork.message = ends_on_the_model.then(|| NUDGE.into());
        Ok(Self { anchor, fork, settings, caveats, transcript, is_exact, withheld: vec![source.identity()], files })
    }

    /// A request cannot end on the model's own words, and both arms must get what follows them.
    pub fn prepare_for(&mut self, patch: Option<&Patch>, its_file: Option<&Path>) {
        self.withheld.extend(its_file.into_iter().flat_map(|file| [file.to_owned(), file.with_added_extension("bak")]));
        if patch.is_some_and(|patch| patch.role == Role::Assistant) {
            self.fork.message = Some(NUDGE.into());
        }
    }

    pub fn require_files(&self, source: &Source) -> Result<()> {
        let Files::None = self.files else { return Ok(()) };
        let hint = "give --cwd a folder as it was at the anchor; the samples get a copy";
        Err(Error::usage(format!("{} has no checkpoint at turn:{}", source.name, self.anchor.turn)).hint(hint))
    }

    pub fn write(&self, dir: &Path) -> Result<Restored> {
        fs::create_dir_all(dir).cannot("create", dir)?;
        let write_file = |name: &str, write: &dyn Fn(&mut dyn Write) -> io::Result<()>| {
            let path = dir.join(name);
            File::create(&path)
                .map(BufWriter::new)
                .and_then(|mut file| write(&mut file).and_then(|()| file.flush()))
                .cannot("write", &path)
        };
        write_file(files::SESSION, &|out| match self.transcript.format.dialect().filter(|_| self.is_exact) {
            Some(dialect) => dialect.write_cut(self.transcript, self.anchor.turn, out),
            None => dialect::write_converted(self.transcript, self.anchor.turn, &self.settings.workspace_dir, out),
        })?;
        write_file(files::SETTINGS, &|out| Ok(serde_json::to_writer_pretty(out, &self.settings)?))?;
        write_file(files::FORK, &|out| Ok(serde_json::to_writer_pretty(out, &self.fork)?))?;

        let target = dir.join(files::CHECKPOINTS);
        let checkpoint = match &self.files {
            Files::None => return Ok(Restored::default()),
            Files::CopyOf(folder) => workspace::snapshot(folder, &target, self.anchor.turn, &self.withheld)?,
            Files::Checkpoint(folder, index) => {
                fs::create_dir_all(&target).cannot("create", &target)?;
                for name in index.files().iter().map(|name| format!("{}/{name}", files::CHECKPOINTS)) {
                    let mut original = folder.open(&name)?;
                    File::create(dir.join(&name))
                        .and_then(|mut copy| io::copy(&mut original, &mut copy))
                        .cannot("write", &target)?;
                }
                fs::write(target.join(INDEX), index.to_jsonl()).cannot("write", &target)?;
                index.last().clone()
            }
        };
        Ok(Restored { tree: Some(checkpoint.tree), left_out: checkpoint.left_out })
    }
}

/// Other agents stop when they have answered, so their samples get one pass and no hidden continuation.
fn settings_for_foreign(transcript: &Transcript) -> Settings {
    let defaults = Settings::default();
    let tools = ["read", "bash", "edit", "write", "grep", "find", "ls"].map(String::from);
    Settings {
        model: transcript.session.model.clone(),
        workspace_dir: transcript.session.cwd.clone().unwrap_or(defaults.workspace_dir.clone()),
        tools: (transcript.format == Format::ClaudeCode).then(|| tools.into()),
        keep_going: transcript.format == Format::HxTrace,
        ..defaults
    }
}

fn is_usable_workspace(dir: &str) -> bool {
    let path = Path::new(dir);
    let overlaps = |system: &&str| path.starts_with(system) || Path::new(system).starts_with(path);
    let is_plain =
        path.components().skip(1).all(|part| matches!(part, Component::Normal(_))) && !dir.contains([',', '"', '\n']);
    path.is_absolute() && is_plain && !SYSTEM_DIRS.iter().any(overlaps)
}

/// Refuses a folder that holds anything, so that nothing of the user's is overwritten.
pub fn create_empty_dir(dir: &Path, hint: &str) -> Result<PathBuf> {
    if fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_some()) || dir.is_file() {
        return Err(Error::usage(format!("{} is not an empty folder", dir.display())).hint(hint));
    }
    store::create_private_dir(dir)?;
    dir.canonicalize().cannot("find", dir)
}
