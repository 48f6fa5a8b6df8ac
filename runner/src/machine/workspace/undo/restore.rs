//! Puts a folder and its repositories back. Each step looks at what is there, so an undo that was killed is finished by
//! the next. Whatever it takes out of the folder is kept, since the user may have worked there during the run.

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use hx_checkpoint::disarm::open_up;
use serde::Serialize;

use super::changes::{FileChange, lacks_its_copy};
use super::{Changes, UndoDir};
use crate::error::{AboutPath, Error, Result};
use crate::machine::store::{Home, new_id, short_id};
use crate::machine::workspace::files::{exists, is_folder, is_plainly_below, move_tree};
use crate::machine::workspace::inventory::{Identity, Move, Node};
use crate::machine::workspace::mount_points;
use crate::machine::workspace::notes::{name_of, some_of};
use crate::machine::workspace::repository::{Plan, Repository};

/// What an undo does. Paths are from the workspace's root.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Undone {
    pub workspace: PathBuf,
    pub restored: Vec<String>,
    pub removed: Vec<String>,
    /// Refs, the index and the like.
    pub git: Vec<String>,
    /// What the run changed and the user changed again. With any, nothing is done.
    pub conflicts: Vec<String>,
    /// Holds the files that the undo took out of the folder.
    pub saved_in: Option<PathBuf>,
}

pub struct Undo {
    id: String,
    dir: UndoDir,
    changes: Changes,
    /// The numbers of the file changes that still have to be undone.
    pending: Vec<usize>,
    pub summary: Undone,
    _lock: Option<File>,
}

impl Undo {
    pub fn plan(home: &Home, id: &str) -> Result<Self> {
        let (dir, short) = (UndoDir::of(home, id), short_id(id));
        let changes = Changes::load(&dir).map_err(|_| {
            Error::usage(format!("hx has no copy of the folder from before run {short}")).hint(format!(
                "it keeps one for runs that could write to a folder of this machine; `hx run diff {short}` gives the changes"
            ))
        })?;
        let root = changes.root.clone();
        if !is_folder(&root) {
            return Err(Error::usage(format!("the folder of run {short}, {}, is gone", root.display()))
                .hint("move it back there, or make an empty folder of that name"));
        }
        let _lock = mount_points::lock(&root);
        if let Some(other) = home.active_ids().iter().find(|other| UndoDir::of(home, other).is_of(&root)) {
            return Err(Error::usage(format!("run {} is working in {}", short_id(other), root.display()))
                .hint(format!("wait for it, or stop it with `hx run cancel {}`", short_id(other))));
        }
        let summary = Undone { workspace: root.clone(), ..Undone::default() };
        let mut undo = Self { id: id.to_owned(), dir, changes, pending: Vec::new(), summary, _lock };
        undo.plan_files()?;
        undo.plan_repositories().cannot("read the repository in", &root)?;
        Ok(undo)
    }

    fn plan_files(&mut self) -> Result<()> {
        let Changes { root, files, moves, .. } = &self.changes;
        let ours: HashSet<&Path> = files
            .iter()
            .filter(|it| !it.is_later)
            .map(|it| &it.path)
            .chain(moves.iter().map(|it| &it.to))
            .map(Path::new)
            .collect();
        for (number, file) in files.iter().enumerate() {
            let (path, inside) = (root.join(&file.path), Path::new(&file.path));
            let obstacle =
                inside.ancestors().skip(1).filter(|dir| exists(&root.join(dir)) && !is_folder(&root.join(dir))).last();
            let now = if obstacle.is_some() { None } else { Node::at(&path) };
            let is_back = moves.iter().any(|it| it.from == file.path && Identity::at(&path) == Some(it.identity));
            if is_back || file.is_as_before(&self.dir, &path, now.as_ref()) || (file.is_later && file.before.is_none())
            {
                continue;
            }
            let holds_the_users = || {
                let mut entries = fs::read_dir(&path).into_iter().flatten().flatten();
                entries.any(|entry| !ours.contains(&*inside.join(entry.file_name())))
            };
            let has_conflict = match &now {
                None => obstacle.is_some_and(|dir| !ours.contains(dir)),
                Some(Node::Folder { .. }) if matches!(file.before, Some(Node::Folder { .. })) => false,
                Some(Node::Folder { .. }) if holds_the_users() && file.before.is_none() => continue,
                Some(Node::Folder { .. }) if holds_the_users() => true,
                Some(now) => !file.is_as_the_run_left_it(&path, now),
            };
            if lacks_its_copy(file, &self.dir) {
                return Err(Error::failure(format!(
                    "the copy of {} in {} is gone",
                    inside.display(),
                    self.dir.0.display()
                )));
            }
            let is_a_folder =
                matches!(file.before.as_ref().or(now.as_ref()), Some(Node::Folder { .. } | Node::Repository));
            let list = match (has_conflict, &file.before) {
                (true, _) => &mut self.summary.conflicts,
                (false, Some(_)) => &mut self.summary.restored,
                (false, None) => &mut self.summary.removed,
            };
            list.push(name_of(inside) + if is_a_folder { "/" } else { "" });
            self.pending.push(number);
        }
        for moved in moves.iter().filter(|it| self.whereabouts(it).is_some()).collect::<Vec<_>>() {
            let is_taken = exists(&root.join(&moved.from)) && !ours.contains(Path::new(&moved.from));
            let list = if is_taken { &mut self.summary.conflicts } else { &mut self.summary.restored };
            list.push(name_of(&moved.from));
        }
        Ok(())
    }

    fn plan_repositories(&mut self) -> io::Result<()> {
        for (repository, delta) in &self.changes.repositories {
            let plan = Plan::of(&self.located(repository), &delta.reversed())?;
            let of = repository.name(&self.changes.root).strip_prefix("the repository ").map(|it| format!(" of {it}"));
            let name = |subject: String| subject + of.as_deref().unwrap_or_default();
            self.summary.git.extend(plan.steps.subjects().into_iter().map(name));
            self.summary.conflicts.extend(plan.conflicts.subjects().into_iter().map(name));
        }
        Ok(())
    }

    /// Where something that has to move back waits while the folders around it are replaced.
    fn stopover(&self, moved: &Move) -> PathBuf {
        self.changes.root.join(format!(".hx-undo-{}", moved.identity.inode))
    }

    /// `None` if it is back in its place, or gone.
    fn whereabouts(&self, moved: &Move) -> Option<PathBuf> {
        let places = [self.changes.root.join(&moved.to), self.stopover(moved)];
        places.into_iter().find(|place| Identity::at(place) == Some(moved.identity))
    }

    fn located(&self, repository: &Repository) -> Repository {
        let mut repository = repository.clone();
        for moved in &self.changes.moves {
            if let Some(place) = self.whereabouts(moved) {
                repository.follow_move(&self.changes.root.join(&moved.from), &place);
            }
        }
        repository
    }

    pub fn refusal(&self) -> Option<Error> {
        let conflicts = &self.summary.conflicts;
        let message =
            format!("nothing was undone, since you have changed what the run changed: {}", some_of(conflicts));
        let hint = "move those files away, or put them and those refs back as the run left them; --dry-run lists all";
        (!conflicts.is_empty()).then(|| Error::usage(message).hint(hint))
    }

    pub fn carry_out(&mut self) -> Result<()> {
        if let Some(refusal) = self.refusal() {
            return Err(refusal);
        }
        let saved_in = self.dir.0.join("undone").join(new_id());
        let again = format!("once that is fixed, `hx run undo {}` goes on from there", short_id(&self.id));
        let restored = self.restore_files(&saved_in).and_then(|()| self.restore_repositories());
        restored.cannot("restore", &self.changes.root).map_err(|error| error.hint(again))?;
        self.summary.saved_in = saved_in.exists().then_some(saved_in);
        Ok(())
    }

    fn restore_files(&self, saved_in: &Path) -> io::Result<()> {
        let root = &self.changes.root;
        let pending = || self.pending.iter().map(|number| &self.changes.files[*number]);
        let naming =
            |file: &FileChange, error: io::Error| io::Error::other(format!("{}: {error}", file.path.display()));
        for moved in &self.changes.moves {
            self.whereabouts(moved).map_or(Ok(()), |place| fs::rename(place, self.stopover(moved)))?;
        }
        for file in pending().rev() {
            take_out(file, root, saved_in).map_err(|error| naming(file, error))?;
        }
        let draft = format!(".hx-undo-{}", short_id(&self.id));
        for file in pending() {
            self.put_back(file, &draft).map_err(|error| naming(file, error))?;
        }
        for moved in self.changes.moves.iter().filter(|it| self.whereabouts(it).is_some()) {
            move_tree(&self.stopover(moved), &root.join(&moved.from))?;
        }
        // A read-only folder could not have been filled.
        for file in pending().rev() {
            if let Some(Node::Folder { mode }) = file.before {
                fs::set_permissions(root.join(&file.path), Permissions::from_mode(mode))?;
            }
        }
        Ok(())
    }

    /// A file gets the present time, so that build tools see that it has changed.
    fn put_back(&self, file: &FileChange, draft: &str) -> io::Result<()> {
        let (Some(before), path) = (&file.before, self.changes.root.join(&file.path)) else { return Ok(()) };
        let (folder, draft) = (path.parent().unwrap_or(&path), path.with_file_name(draft));
        fs::create_dir_all(folder)?;
        match (before, &file.copy) {
            (Node::Folder { .. }, _) => fs::create_dir_all(&path).and_then(|()| open_up(&path)),
            (Node::Link { target }, _) => symlink(target, &path),
            (Node::File { mode, .. }, Some(copy)) => {
                let _ = fs::remove_file(&draft);
                let mut new = File::create_new(&draft)?;
                new.set_permissions(Permissions::from_mode(*mode))?;
                io::copy(&mut File::open(self.dir.copy(copy))?, &mut new)?;
                fs::rename(&draft, &path)
            }
            (Node::File { .. } | Node::Repository, _) => Ok(()),
        }
    }

    fn restore_repositories(&self) -> io::Result<()> {
        for (number, (repository, delta)) in self.changes.repositories.iter().enumerate() {
            let plan = Plan::of(repository, &delta.reversed())?;
            if !plan.steps.is_empty() {
                repository.restore_objects(&self.dir.pack(number))?;
                plan.carry_out(repository, &format!("hx run undo {}", short_id(&self.id)))?;
            }
        }
        Ok(())
    }
}

fn take_out(file: &FileChange, root: &Path, saved_in: &Path) -> io::Result<()> {
    let path = root.join(&file.path);
    if !is_plainly_below(root, &path) {
        return Ok(());
    }
    let take = || match Node::at(&path) {
        Some(Node::Folder { .. }) if matches!(file.before, Some(Node::Folder { .. })) => Ok(()),
        // It stays for what the user has put in a folder below it.
        Some(Node::Folder { .. }) if file.before.is_none() && fs::read_dir(&path)?.next().is_some() => Ok(()),
        Some(Node::Folder { .. }) => fs::remove_dir(&path),
        Some(_) => move_tree(&path, &saved_in.join(&file.path)),
        None => Ok(()),
    };
    // The agent may have made its folder read-only.
    take().or_else(|_| open_up(path.parent().unwrap_or(root)).and_then(|()| take()))
}
