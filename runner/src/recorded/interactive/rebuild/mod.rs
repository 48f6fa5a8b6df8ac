//! Rebuilds the files at an anchor from the commit of that time and the session's edits. They are checked against
//! what the session saw, and whatever else may have changed them is named.

pub(super) mod commands;
mod elsewhere;
mod head;
#[cfg(test)]
mod tests;
pub(super) mod text;
mod tree;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use self::head::Head;
use self::tree::Tree;
use super::checkout::{Checkout, is_plain};
use crate::machine::git::{self, Git, root_of};
use crate::recorded::transcript::dialect::Dialect;
use crate::recorded::transcript::{Action, Call, Fact, Lane, Step, StepKind, Transcript, resolve};

const MAX_LISTED: usize = 20;
const MAX_COMMAND_CHARS: usize = 100;

/// A step of the main line or of a subagent, with what its calls may have done beyond their recorded edits.
struct Moment<'a> {
    step: &'a Step,
    /// For a subagent, the turn that it ran in.
    turn: u64,
    doubts: Vec<String>,
    may_move_head: bool,
}

struct Rebuilder<'a> {
    transcript: &'a Transcript,
    dialect: &'a dyn Dialect,
    root: &'a Path,
    /// Where the session had that folder, if it ran in another clone.
    other_root: Option<PathBuf>,
}

/// The error says why the files cannot be rebuilt. The transcript must have been read with its subagents. `may_read`
/// is asked about the repository that it names, and then about the one that hx was started in.
pub fn rebuild(transcript: &Transcript, turn: u64, may_read: impl Fn(&Path) -> bool) -> Result<Checkout, String> {
    let unknown = || "it does not say which folder it ran in".to_owned();
    let (dialect, folder) = transcript.format.dialect().zip(transcript.folder_at(turn)).ok_or_else(unknown)?;
    // The session may have removed a subfolder later on.
    let first = transcript.session.cwd.as_deref().filter(|first| Path::new(folder).starts_with(first));
    let mut checkout = match own_repository(folder, first.unwrap_or(folder), &may_read) {
        Ok(root) => {
            let mut checkout = Rebuilder { transcript, dialect, root: &root, other_root: None }.at(turn)?;
            if !Path::new(folder).is_dir() {
                checkout.doubts.insert(0, format!("{folder} is gone, so the files are those of {}.", root.display()));
            }
            checkout
        }
        Err(why) => {
            let Some(root) = git::current_repository().ok().filter(|root| may_read(root)) else { return Err(why) };
            let first = Path::new(transcript.session.cwd.as_deref().unwrap_or(folder));
            if !first.is_absolute() {
                return Err(why);
            }
            let other_root = Some(elsewhere::top_of(&Git(&root), transcript, first));
            let rebuilt = Rebuilder { transcript, dialect, root: &root, other_root }.at(turn);
            rebuilt.map_err(|why_not_here| format!("{why}, and {why_not_here}"))?
        }
    };
    checkout.add_doubts_of_commit();
    Ok(checkout)
}

/// The one on this machine that the session worked in.
fn own_repository(folder: &str, first: &str, may_read: impl Fn(&Path) -> bool) -> Result<PathBuf, String> {
    if !Path::new(first).is_dir() {
        return Err(format!("its folder {first} is not on this machine"));
    }
    let root = root_of(Path::new(folder)).ok_or_else(|| format!("its folder {folder} is in no git repository"))?;
    if !may_read(&root) {
        return Err(format!(
            "it is not one of your own sessions, so hx reads its repository {} only if you run hx there",
            root.display()
        ));
    }
    Ok(root)
}

impl Moment<'_> {
    fn seconds(&self) -> Option<(i64, i64)> {
        self.step.span.map(|span| (span.start.div_euclid(1000), span.end.div_euclid(1000)))
    }

    fn calls(&self) -> &[Call] {
        self.step.response().map_or(&[], |response| &response.calls)
    }
}

impl<'a> Rebuilder<'a> {
    fn at(&self, turn: u64) -> Result<Checkout, String> {
        let (git, session, moments) = (Git(self.root), &self.transcript.session, self.moments());
        let is_next = |it: &Moment| it.step.lane == Lane::Main && it.step.turn > turn;
        let anchor = moments.iter().position(is_next).unwrap_or(moments.len());
        let head = match self.other_root {
            Some(_) => self.head_elsewhere(&git, &moments)?,
            None => Head::find(&git, session, &moments),
        };
        let start = head.start.ok_or_else(|| format!("{} has no commit of that time", self.root.display()))?;

        let (mut tree, mut branch) = (Tree::new(&git, start), session.branch.clone());
        let first_folder = Path::new(session.cwd.as_deref().unwrap_or_default());
        for path in session.uncommitted.iter().flatten().filter_map(|path| self.inside(first_folder, path)) {
            tree.unsure.insert(path, "it had uncommitted changes when the session started".into());
        }
        let mut moves = head.moves.iter().peekable();
        for (index, moment) in moments[..anchor].iter().enumerate() {
            moment.calls().iter().for_each(|call| self.apply(call, moment.turn, &mut tree));
            while let Some((_, moved)) = moves.next_if(|(after, _)| *after == index) {
                tree.move_head(&moved.commit);
                branch = moved.branch.clone().or(branch);
            }
        }
        let next_move = moves.next().map_or(moments.len(), |(after, _)| *after);
        self.look_ahead(&moments[anchor..next_move.max(anchor)], &mut tree);

        let mut doubts = Vec::from_iter(head.doubt);
        doubts.extend(self.doubts_of_session(turn));
        doubts.extend(tree.unsure.iter().map(|(path, why)| format!("{} may be wrong: {why}.", path.display())));
        if !tree.corrected.is_empty() {
            let paths = shortened(tree.corrected.iter().map(|path| path.display().to_string()), "files").join(", ");
            doubts.push(format!(
                "These differed from the commit and the edits, and are as the session saw them: {paths}."
            ));
        }
        let of_calls = moments[..anchor].iter().flat_map(|moment| moment.doubts.iter().cloned());
        let doubts = [
            shortened(doubts.into_iter(), "reasons why a file may be wrong."),
            shortened(of_calls, "tool calls may have changed files. `hx view` shows every call."),
        ]
        .concat();
        let branch = branch.filter(|name| name != "HEAD" && !tree.commit.starts_with(name));
        Ok(Checkout {
            patch: Vec::new(),
            root: self.root.into(),
            other_root: self.other_root.clone(),
            commit: Some(tree.commit),
            branch,
            staged: Vec::new(),
            files: tree.files,
            doubts,
        })
    }

    /// The main line, with the subagents' steps where their times put them.
    fn moments(&self) -> Vec<Moment<'a>> {
        let start = |step: &Step| step.span.map(|span| span.start);
        let mut delegated = Vec::from_iter(self.transcript.steps.iter().filter(|step| step.lane == Lane::Subagent));
        delegated.retain(|step| step.span.is_some() && step.response().is_some());
        delegated.sort_by_key(|step| start(step));
        let has_subagents = !delegated.is_empty();
        let (mut delegated, mut moments) = (delegated.into_iter().peekable(), Vec::<Moment>::new());
        let mut turn = 0;
        for step in self.transcript.line(false) {
            while let Some(earlier) = delegated.next_if(|it| start(it) < start(step)) {
                moments.push(self.moment(earlier, turn, has_subagents));
            }
            turn = step.turn;
            moments.push(self.moment(step, turn, has_subagents));
        }
        moments.extend(delegated.map(|step| self.moment(step, turn, has_subagents)));
        moments
    }

    fn moment(&self, step: &'a Step, turn: u64, has_subagents: bool) -> Moment<'a> {
        let (mut unseen, mut may_move_head) = (Vec::new(), false);
        for call in step.response().iter().flat_map(|response| &response.calls) {
            for action in call.actions() {
                match action {
                    Action::Run { script, .. } => {
                        let effect = commands::effect_of(&script);
                        may_move_head |= effect.may_move_head;
                        unseen.extend(effect.may_change_files.then(|| format!("ran `{}`", one_line(&script))));
                    }
                    Action::Edit(path) | Action::Remove(path) if !call.has_failed() => {
                        let is_told = call.result.is_some() && !self.dialect.file_facts(call).is_empty();
                        unseen.extend((!is_told).then(|| format!("used {} on {path}", call.name)));
                    }
                    Action::Use(tool) if self.dialect.may_change_files(&tool, has_subagents) => {
                        unseen.push(format!("used {tool}"));
                    }
                    _ => {}
                }
            }
        }
        let doubts = unseen.iter().map(|what| format!("Turn {turn} {what}, which may have changed files.")).collect();
        Moment { step, turn, doubts, may_move_head }
    }

    /// The path from the repository's top, if it is in the working tree.
    fn inside(&self, folder: &Path, path: &str) -> Option<PathBuf> {
        let full = resolve(folder, path);
        if let Some(root) = &self.other_root {
            return full.strip_prefix(root).ok().filter(|path| is_plain(path)).map(Path::to_owned);
        }
        // A session names a file as it reached it, and git knows it by its real name.
        let real = || Some(full.canonicalize().ok()?.strip_prefix(self.root.canonicalize().ok()?).ok()?.to_owned());
        real().or_else(|| Some(full.strip_prefix(self.root).ok()?.to_owned())).filter(|path| is_plain(path))
    }

    fn folder_of(&self, call: &'a Call) -> &'a Path {
        Path::new(call.folder.as_deref().or(self.transcript.session.cwd.as_deref()).unwrap_or_default())
    }

    fn facts(&self, call: &'a Call) -> Vec<(PathBuf, Fact)> {
        let facts = call.result.iter().flat_map(|_| self.dialect.file_facts(call));
        facts.filter_map(|it| Some((self.inside(self.folder_of(call), &it.path)?, it.fact))).collect()
    }

    fn apply(&self, call: &'a Call, turn: u64, tree: &mut Tree) {
        for (path, fact) in self.facts(call) {
            let target =
                if let Fact::MovedTo(target) = &fact { self.inside(self.folder_of(call), target) } else { None };
            match target {
                Some(target) => tree.rename(&path, &target, turn),
                None => tree.apply(&path, &fact, turn),
            }
        }
    }

    /// A file that the session saw after the anchor, before anything could change it, was like that at the anchor.
    fn look_ahead(&self, moments: &'a [Moment], tree: &mut Tree) {
        let is_prompt = |moment: &Moment| matches!(moment.step.kind, StepKind::User { hidden: false, .. });
        let mut changed = HashSet::new();
        for moment in moments.iter().take_while(|moment| moment.doubts.is_empty() && !is_prompt(moment)) {
            for (path, fact) in moment.calls().iter().flat_map(|call| self.facts(call)) {
                match fact {
                    _ if changed.contains(&path) => {}
                    Fact::Held(_) | Fact::HeldLines(..) => tree.apply(&path, &fact, moment.turn),
                    // The file under its new name would pass for one that was there before.
                    Fact::MovedTo(_) => return,
                    _ => _ = changed.insert(path),
                }
            }
        }
    }

    fn doubts_of_session(&self, turn: u64) -> Vec<String> {
        let mut doubts = Vec::new();
        if self.transcript.session.uncommitted.is_none() {
            doubts.push("The session does not say which changes were uncommitted when it started.".into());
        }
        let rewound = self.transcript.steps.iter().filter(|step| step.lane == Lane::Abandoned && step.turn <= turn);
        let mut actions = rewound.filter_map(Step::response).flat_map(|it| &it.calls).flat_map(Call::actions);
        let may_change = |action: Action| match action {
            Action::Run { script, .. } => commands::effect_of(&script).may_change_files,
            other => matches!(other, Action::Edit(_) | Action::Remove(_)),
        };
        if actions.any(may_change) {
            doubts.push("hx assumes that the file changes of rewound turns were undone.".into());
        }
        doubts
    }
}

fn one_line(script: &str) -> String {
    let line = Vec::from_iter(script.split_whitespace().take(MAX_COMMAND_CHARS)).join(" ");
    match line.char_indices().nth(MAX_COMMAND_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

fn shortened(mut items: impl Iterator<Item = String>, noun: &str) -> Vec<String> {
    let mut listed: Vec<String> = items.by_ref().take(MAX_LISTED).collect();
    if let more @ 1.. = items.count() {
        listed.push(format!("… and {more} more {noun}"));
    }
    listed
}
