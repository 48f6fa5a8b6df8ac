//! A run or a session as an experiment cuts it, as often as it needs.

mod origin;

use std::path::{Path, PathBuf};

use hx_contract::overlay::{Edits, Overlay};
use hx_contract::patch::Patch;
use hx_contract::{files, fork::Fork};
use hx_policy::Cell;

use self::origin::SampleOrigin;
use super::plan::{Recorded, Start, Subject};
use super::{Estimate, Experiment, Runtime, RuntimeRequest};
use crate::error::{AboutPath, Error, Result};
use crate::machine::config::{Choices, Project};
use crate::machine::store::{Home, Manifest, OutputDir};
use crate::machine::workspace;
use crate::recorded::fork::Cut;
use crate::recorded::run::Launcher;
use crate::recorded::transcript::{Anchor, Source, Transcript, secrets};
use crate::report::display::runs::task_of;
use crate::task::treatment::{AgentPlace, Layout, Treatment, Tree};

pub struct Recording {
    pub source: Source,
    pub transcript: Transcript,
    /// Of a run that this home recorded.
    pub manifest: Option<Manifest>,
    /// Set if it is a sample of a case.
    pub origin: Option<SampleOrigin>,
    /// A folder to use in place of a checkpoint.
    pub copy_of: Option<PathBuf>,
    /// The notes that some arm gets, each with its file.
    pub notes: Vec<(Patch, Option<PathBuf>)>,
    /// The folder whose `hx.yaml` holds, in place of that of the repository that it worked in.
    pub project: Option<PathBuf>,
    home: Home,
    choices: Choices,
}

impl Recording {
    pub fn open(home: &Home, source: Source, copy_of: Option<PathBuf>, choices: &Choices) -> Result<Self> {
        let transcript = source.read_history()?;
        transcript.warn();
        let manifest = source.run.as_ref().map(|run| run.manifest()).transpose()?;
        let (home, mut choices) = (home.clone(), choices.clone());
        let origin = source.folder.as_ref().and_then(|folder| SampleOrigin::of(&home, folder.path()));
        origin.iter().for_each(|origin| origin.narrow(&mut choices));
        let manifest = manifest.or_else(|| origin.as_ref()?.manifest.clone());
        Ok(Self { source, transcript, manifest, origin, copy_of, notes: Vec::new(), project: None, home, choices })
    }

    /// The one that an experiment was started on.
    pub fn reopen(home: &Home, experiment: &Experiment) -> Result<Self> {
        let subject = &experiment.plan.subjects[0];
        let hint = "this experiment forks it as it goes, so put it back or start a new one";
        let source = Source::find(home, &subject.path.to_string_lossy()).map_err(|error| error.hint(hint))?;
        let choices = experiment.plan.runtimes.first().map(|runtime| runtime.choices.clone()).unwrap_or_default();
        Self::open(home, source, subject.copy_of.clone(), &choices)
    }

    pub fn subject(&self) -> Subject {
        let masker = secrets::masker_for(&self.source, &self.transcript, self.copy_of.as_deref());
        Subject {
            name: self.source.name.clone(),
            path: self.source.identity(),
            copy_of: self.copy_of.as_deref().and_then(|dir| dir.canonicalize().ok()),
            task: masker.text(&task_of(&self.transcript).unwrap_or_default()).into_owned(),
            graders: self.origin.as_ref().map(|origin| origin.subject.graders.clone()).unwrap_or_default(),
            ..Subject::default()
        }
    }

    pub fn cut(&self, anchor: Anchor) -> Result<Cut<'_>> {
        let mut cut =
            Cut::new(&self.home, &self.source, &self.transcript, anchor, self.copy_of.as_deref(), &self.choices)?;
        for (note, file) in &self.notes {
            cut.prepare_for(Some(note), file.as_deref());
        }
        cut.require_files(&self.source)?;
        // A run of this home had the project's set-up if it was to have it.
        if self.manifest.is_none() && cut.settings.setup.is_none() && cut.settings.install.is_none() {
            cut.settings.install = self.project(&cut)?.setup;
        }
        Ok(cut)
    }

    pub fn cut_at(&self, turn: u64) -> Result<Cut<'_>> {
        self.cut(self.transcript.anchor_at(turn))
    }

    /// The turns at which it can be forked with its own files, in order. There is at least one.
    pub fn anchors(&self) -> Result<Vec<u64>> {
        let last = self.transcript.last_turn();
        let Some(folder) = &self.source.folder else {
            return self.cut_at(last).map(|_| (0..=last).collect());
        };
        let mut turns = folder.checkpoints(None)?.map(|index| index.turns()).unwrap_or_default();
        turns.retain(|turn| *turn <= last);
        if turns.is_empty() {
            return Err(Error::usage(format!(
                "{} has no checkpoints, so its files at each turn are not known",
                self.source.name
            ))
            .hint("record the run again with HX_CHECKPOINTS on"));
        }
        Ok(turns)
    }

    pub fn estimate(&self, anchor: u64, turns: Option<u64>) -> Estimate {
        let Some(Ok(result)) = self.source.folder.as_ref().map(OutputDir::result) else {
            return Estimate::after(&self.transcript, anchor, turns);
        };
        let spent = (result.data.usage, result.data.cost_usd.unwrap_or(0.0));
        Estimate::after_in_a_run(&self.transcript, anchor, turns, spent)
    }

    /// The command that had to pass before its "done" counted.
    pub fn verify(&self) -> Result<Option<String>> {
        let settings = self.source.folder.as_ref().map(OutputDir::settings).transpose()?.flatten().unwrap_or_default();
        Ok(settings.verify.filter(|_| !settings.verify_is_masked))
    }

    /// The set-up that it was given. The released format 2 has that only among the manifest's variables.
    pub fn setup(&self) -> Result<Option<String>> {
        let settings = self.source.folder.as_ref().map(OutputDir::settings).transpose()?.flatten().unwrap_or_default();
        let mut flags = self.manifest.iter().flat_map(|manifest| &manifest.choices.env);
        let flag = flags.rfind(|flag| flag.name == hx_contract::vars::SETUP).and_then(|flag| flag.value.clone());
        Ok(settings.setup.filter(|_| !settings.setup_is_masked).or(flag))
    }

    /// The verify command of its repository's `hx.yaml`, for the folder that it worked in.
    pub fn project_check(&self) -> Result<Option<String>> {
        // If it cannot be forked, the fork that is asked for says why.
        let Ok(cut) = self.anchors().and_then(|anchors| self.cut_at(anchors[0])) else { return Ok(None) };
        Ok(self.project(&cut)?.verify_from(cut.settings.workspace_subdir.as_deref()))
    }

    /// Of the repository that it worked in, or else of the one that hx was started in.
    fn project(&self, cut: &Cut) -> Result<Project> {
        if let Some(root) = &self.project {
            return Project::load(root);
        }
        let worked_in = self.manifest.as_ref().and_then(|manifest| manifest.workspace.as_deref());
        let folder = cut.folder().or(worked_in).filter(|folder| folder.is_dir());
        let layout =
            folder.unwrap_or(".".as_ref()).canonicalize().ok().and_then(|dir| workspace::Layout::of(&dir).ok());
        layout.map_or_else(|| Ok(Project::default()), |layout| Project::load(&layout.root))
    }

    /// Gives the experiment a fork at this turn with no treatment, unless it has one.
    pub fn fork_plainly(&self, experiment: &mut Experiment, anchor: u64) -> Result<()> {
        if experiment.plan.start(Cell { anchor, ..Cell::default() }).is_none() {
            let start = self.write_fork(self.cut_at(anchor)?, experiment, 0, None)?;
            experiment.plan.starts.push(start);
        }
        Ok(())
    }

    /// The workspace at a turn, on this machine.
    pub fn tree_at(&self, turn: u64) -> Result<Tree> {
        Tree::of_cut(&self.home, &self.cut_at(turn)?)
    }

    /// Lays treatments out at `anchor`, or before it if the history there holds text that they replace.
    pub fn lay_out(
        &self,
        mut anchor: Anchor,
        base: &Edits,
        treatments: &[Treatment],
    ) -> Result<(Anchor, Option<String>, Layout)> {
        let mut moved_back = None;
        loop {
            let cut = self.cut(anchor.clone())?;
            let layout =
                Layout::new(&Tree::of_cut(&self.home, &cut)?, &AgentPlace::of(&cut.settings), base, treatments)?;
            match layout.earlier_anchor(&self.transcript, anchor.turn)?.filter(|(turn, _)| *turn < anchor.turn) {
                Some((turn, why)) => (anchor, moved_back) = (self.transcript.anchor_at(turn), Some(why)),
                None => return Ok((anchor, moved_back, layout)),
            }
        }
    }

    pub async fn runtime(
        &self,
        cut: &Cut<'_>,
        model: Option<&str>,
        pass_secrets: bool,
        stored: &[(&'static str, String)],
    ) -> Result<(Runtime, Launcher)> {
        let (flags, manifest, settings) = (&self.choices, self.manifest.as_ref(), &cut.settings);
        let request = RuntimeRequest {
            flags,
            model,
            manifest,
            settings,
            has_settings: cut.is_exact,
            pass_secrets,
            project: &self.project(cut)?,
            stored,
        };
        Runtime::connect(&self.home, request).await
    }

    /// Writes a fork for the control of a case. With an overlay, the agent builds its instructions afresh.
    pub fn write_fork(
        &self,
        mut cut: Cut,
        experiment: &Experiment,
        case: usize,
        overlay: Option<&Overlay>,
    ) -> Result<Start> {
        // A container can read the host paths of its mounts, so where arms have their own, the name tells nothing.
        let is_the_only_one = overlay.is_none() && experiment.plan.kind.name() == "replay";
        let dir = if is_the_only_one { "fork".to_owned() } else { format!("forks/{}", uuid::Uuid::new_v4()) };
        let path = experiment.dir.join(&dir);
        if overlay.is_some() {
            cut.fork = Fork { keep_prompt: false, drop_thinking: true, ..cut.fork };
        }
        cut.withheld.push(experiment.dir.clone());
        let restored = cut.write(&path)?;
        overlay.iter().try_for_each(|overlay| write_overlay(&path, overlay))?;

        let image_id = self.manifest.as_ref().and_then(|manifest| manifest.image_id.clone());
        let mut left_out = restored.left_out;
        if cut.settings.install.is_some() {
            left_out.retain(|note| !note.ends_with("(dependencies)"));
        }
        let recorded = Recorded {
            image_id: image_id.or_else(|| self.source.folder.as_ref().and_then(OutputDir::image_id)),
            request_hash: cut.fork.request_hash.clone(),
            tree: restored.tree.filter(|_| self.copy_of.is_none()),
            files: restored.origin,
            doubts: restored.doubts,
            left_out,
            missing: restored.missing,
            caveats: cut.caveats,
            is_rebuilt: overlay.is_some(),
            estimate: self.estimate(cut.anchor.turn, experiment.plan.subjects[case].turns),
        };
        Ok(Start { case, arm: 0, anchor: cut.anchor, dir, runtime: 0, recorded })
    }
}

/// Any uid in the container must be able to read it.
fn write_overlay(fork: &Path, overlay: &Overlay) -> Result<()> {
    let path = fork.join(files::OVERLAY);
    std::fs::write(&path, serde_json::json!(overlay).to_string()).cannot("write", &path)
}
