//! Cuts a transcript at an anchor, and writes the folder that a sample starts from. Nothing from after the
//! anchor goes in: no later message, no later checkpoint, and no result.

mod agent;
mod place;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use hx_checkpoint::Index;
use hx_contract::fork::{Fork, NUDGE};
use hx_contract::mask::Masker;
use hx_contract::patch::{Patch, Role};
use hx_contract::settings::Settings;
use hx_contract::trace::Event;
use hx_contract::vars::{self, Vars};
use hx_contract::{Versioned, files, requests};
use serde::{Deserialize, Serialize};

use self::agent::Continuation;
use self::place::Place;
pub use self::place::is_usable_workspace;
use crate::error::{AboutPath, Error, Result};
use crate::machine::config::Choices;
use crate::machine::home::Home;
use crate::machine::store::{self, OutputDir, Pool};
use crate::machine::workspace::{self, Layout};
use crate::recorded::interactive::journal::Journal;
use crate::recorded::interactive::{self, Checkout};
use crate::recorded::transcript::{Anchor, Source, Transcript, dialect, secrets};

pub struct Cut<'a> {
    pub anchor: Anchor,
    pub fork: Fork,
    pub settings: Settings,
    /// Plain statements of how a sample differs from the recording.
    pub caveats: Vec<String>,
    /// Plain statements of where its files may not be those of the anchor.
    pub doubts: Vec<String>,
    /// The session is hx's own, and is cut as it is.
    pub is_exact: bool,
    /// Files that tell the patch or the future, and so stay out of a copy of the user's folder.
    pub withheld: Vec<PathBuf>,
    is_native: bool,
    /// Masks nothing in a session that hx recorded, which must stay as its model saw it.
    masker: Masker,
    source: &'a Source,
    transcript: &'a Transcript,
    files: Files<'a>,
}

enum Files<'a> {
    Checkpoint(&'a OutputDir, Index),
    CopyOf(PathBuf),
    /// Of a session that ran outside hx.
    Checkout(Checkout, Origin),
    /// With the reason, if there is more to say.
    None(Option<String>),
}

/// Where a fork's files come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Checkpoint,
    Rebuilt,
    AsIs,
}

/// What a fork's workspace holds.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Restored {
    pub tree: Option<String>,
    /// What is not there by design, such as git-ignored files.
    pub left_out: Vec<String>,
    /// What should be there and is not, so that a sample is not exact.
    #[serde(default)]
    pub missing: Vec<String>,
    pub origin: Option<Origin>,
    #[serde(default)]
    pub doubts: Vec<String>,
}

impl<'a> Files<'a> {
    fn find(home: &Home, source: &'a Source, transcript: &Transcript, turn: u64) -> Result<Self> {
        if let Some(folder) = &source.folder {
            return Ok(folder.checkpoints(Some(turn))?.map_or(Self::None(None), |it| Self::Checkpoint(folder, it)));
        }
        let journal = transcript.session.id.as_deref().and_then(|id| Journal::of(home, id));
        let recorded = journal.map(|journal| journal.checkout_at(transcript, turn)).transpose()?.flatten();
        if let Some(checkout) = recorded.filter(|checkout| source.may_name(&checkout.root)) {
            return Ok(Self::Checkout(checkout, Origin::Checkpoint));
        }
        // A pipe can be read only once, and has no subagents beside it.
        let whole = source.identity().is_file().then(|| source.read_with_subagents()).transpose()?;
        Ok(match interactive::rebuild(whole.as_ref().unwrap_or(transcript), turn, |root| source.may_name(root)) {
            Ok(checkout) => Self::Checkout(checkout, Origin::Rebuilt),
            Err(why) => Self::None(Some(why)),
        })
    }

    fn caveat(&self) -> Option<String> {
        match self {
            Self::CopyOf(dir) => Some(format!(
                "No checkpoints are used: the files are {} as it is now, not as it was at the anchor.",
                dir.display()
            )),
            Self::Checkout(Checkout { commit: Some(commit), .. }, Origin::Rebuilt) => Some(format!(
                "The files are rebuilt from commit {commit:.10} and the session's edits, without ignored files."
            )),
            Self::Checkout(..) => Some("The files are those that the hook recorded, without ignored files.".into()),
            Self::Checkpoint(..) | Self::None(_) => None,
        }
    }
}

impl<'a> Cut<'a> {
    /// `copy_of` is a folder to use in place of the anchor's files. `choices` may ask for an agent.
    pub fn new(
        home: &Home,
        source: &'a Source,
        transcript: &'a Transcript,
        anchor: Anchor,
        copy_of: Option<&Path>,
        choices: &Choices,
    ) -> Result<Self> {
        let folder = source.folder.as_ref();
        let recorded = folder.map(OutputDir::settings).transpose()?.flatten();
        let recorded_workspace = recorded.as_ref().map(|settings| PathBuf::from(&settings.workspace_dir));
        let Continuation { mut settings, is_native, is_exact, mut caveats } =
            Continuation::choose(home, transcript, anchor.turn, recorded, choices)?;
        let files = match copy_of {
            Some(dir) => Files::CopyOf(workspace::existing(dir)?),
            None => Files::find(home, source, transcript, anchor.turn)?,
        };
        let (workspace, doubts) = match &files {
            Files::Checkout(checkout, _) => (Some(checkout.sessions_root().to_owned()), checkout.doubts.clone()),
            _ => (recorded_workspace, Vec::new()),
        };
        let workspace = workspace.unwrap_or_else(|| place::folder_of_copy(transcript, anchor.turn, copy_of));
        let workspace = match &files {
            Files::CopyOf(folder) => place::widen_to_repository(workspace, Layout::of(folder)?, &mut settings),
            _ => workspace,
        };
        let place = Place::new(&workspace.to_string_lossy(), transcript.folder_at(anchor.turn));
        settings.workspace_dir = place.workspace_dir;
        caveats.extend(place.caveat.into_iter().chain(files.caveat()));

        let mut fork = Fork { version: Fork::VERSION, turn: anchor.turn, keep_prompt: is_native, ..Fork::default() };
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
        fork.start_dir = place.start_dir;
        let withheld = vec![source.identity()];
        let flags: Vars =
            choices.env.iter().filter_map(|flag| Some((flag.name.clone(), flag.value.clone()?))).collect();
        let is_left_as_it_is = is_exact || flags.switch(vars::REDACT) == Ok(Some(false));
        let masker =
            if is_left_as_it_is { Masker::default() } else { secrets::masker_for(source, transcript, copy_of) };
        Ok(Self {
            anchor,
            fork,
            settings,
            caveats,
            doubts,
            is_exact,
            withheld,
            is_native,
            masker,
            source,
            transcript,
            files,
        })
    }

    /// `None` if a sample would start with no files.
    pub fn origin(&self) -> Option<Origin> {
        match self.files {
            Files::Checkpoint(..) => Some(Origin::Checkpoint),
            Files::CopyOf(_) => Some(Origin::AsIs),
            Files::Checkout(_, origin) => Some(origin),
            Files::None(_) => None,
        }
    }

    /// The folder of this machine that its files come from.
    pub fn folder(&self) -> Option<&Path> {
        match &self.files {
            Files::CopyOf(folder) => Some(folder),
            Files::Checkout(checkout, _) => Some(&checkout.root),
            Files::Checkpoint(..) | Files::None(_) => None,
        }
    }

    /// A request cannot end on the model's own words, and both arms must get what follows them.
    pub fn prepare_for(&mut self, patch: Option<&Patch>, its_file: Option<&Path>) {
        self.withheld.extend(its_file.into_iter().flat_map(|file| [file.to_owned(), file.with_added_extension("bak")]));
        if patch.is_some_and(|patch| patch.role == Role::Assistant) {
            self.fork.message = Some(NUDGE.into());
        }
    }

    pub fn require_files(&self, source: &Source) -> Result<()> {
        let Files::None(why) = &self.files else { return Ok(()) };
        let copy = "sample a copy of a folder with `hx replay --cwd DIR`";
        Err(match why {
            Some(why) => Error::usage(format!("the files of {} cannot be rebuilt: {why}", source.name))
                .hint(format!("run this in a clone of its repository with the commits of that time, or {copy}")),
            None => Error::usage(format!("{} has no checkpoint at turn:{}", source.name, self.anchor.turn))
                .hint(format!("choose another anchor, or {copy}")),
        })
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
        let cwd = &self.fork.start_dir.clone().unwrap_or_else(|| self.settings.working_dir());
        let write_session = |out: &mut dyn Write| match self.transcript.format.dialect().filter(|_| self.is_native) {
            Some(dialect) => dialect.write_cut(self.transcript, self.anchor.turn, out),
            None => dialect::write_converted(self.transcript, self.anchor.turn, cwd, out),
        };
        write_file(files::SESSION, &|out| {
            if !self.masker.is_active() {
                return write_session(out);
            }
            let mut session = Vec::new();
            write_session(&mut session)?;
            out.write_all(secrets::mask_session(&mut session, &self.masker).as_bytes())
        })?;
        let (settings, fork) = (Settings { version: Settings::VERSION, ..self.settings.clone() }, &self.fork);
        write_file(files::SETTINGS, &|out| Ok(serde_json::to_writer_pretty(out, &settings)?))?;
        write_file(files::FORK, &|out| Ok(serde_json::to_writer_pretty(out, &fork)?))?;
        if let Some(folder) = self.source.folder.as_ref().filter(|folder| self.is_exact && folder.has(files::REQUESTS))
        {
            let sent = requests::cut(&folder.read(files::REQUESTS)?, self.anchor.turn);
            write_file(files::REQUESTS, &|out| out.write_all(&sent))?;
        }

        let target = dir.join(files::CHECKPOINTS);
        let checkpoint = match &self.files {
            Files::None(_) => return Ok(Restored::default()),
            Files::Checkout(checkout, _) => {
                let folder = self.transcript.folder_at(self.anchor.turn).map(Path::new);
                checkout.snapshot(&target, self.anchor.turn, folder, &self.withheld)?
            }
            Files::CopyOf(folder) => {
                let layout = Layout::of(folder)?;
                let mut options = workspace::recorder_options(&layout);
                options.skip.extend(self.withheld.iter().cloned());
                options.max_file_mb = self.settings.max_file_mb;
                let is_whole = layout.subdir.is_none() || layout.subdir == self.settings.workspace_subdir;
                options.outer_repository = (!is_whole).then(|| layout.root.clone());
                workspace::snapshot(if is_whole { &layout.root } else { folder }, &target, self.anchor.turn, options)?
            }
            Files::Checkpoint(folder, index) => {
                folder.copy_checkpoints(index, &target)?;
                index.last().clone()
            }
        };
        Pool::for_folder(&target).inspect(|pool| pool.share(&target));
        Ok(Restored {
            tree: Some(checkpoint.tree),
            left_out: checkpoint.left_out,
            missing: checkpoint.missing,
            origin: self.origin(),
            doubts: self.doubts.clone(),
        })
    }
}

/// Refuses a folder that holds anything, so that nothing of the user's is overwritten.
pub fn create_empty_dir(dir: &Path, hint: &str) -> Result<PathBuf> {
    if fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_some()) || dir.is_file() {
        return Err(Error::usage(format!("{} is not an empty folder", dir.display())).hint(hint));
    }
    store::create_private_dir(dir)?;
    dir.canonicalize().cannot("find", dir)
}
