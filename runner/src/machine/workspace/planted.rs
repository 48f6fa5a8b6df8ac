//! Repositories that a run has left in the work tree. The user's git would obey them on entering their folder, and
//! a submodule's on any `git status` above it.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use hx_checkpoint::Git;
use hx_checkpoint::disarm::{self, Inspection, set_aside};

use super::files::{copy_tree, is_file, is_folder, move_tree};
use super::hooked::normalized;
use super::inventory::{Inventory, Node, is_dot_git};
use super::repository::GitFolder;
use crate::machine::store::remove_tree;

pub(super) struct Search<'a> {
    pub root: &'a Path,
    /// The root's path in the container.
    pub target: &'a Path,
    pub git_folders: &'a [GitFolder],
    pub before: &'a Inventory,
    pub after: &'a Inventory,
}

impl Search<'_> {
    /// Returns what it has set aside. Trouble with one repository does not spare the others.
    pub(super) fn disarm(&self, failures: &mut Vec<io::Error>) -> Vec<PathBuf> {
        let changed = self.before.differences(self.after);
        let (mut disabled, mut safe_git_dirs) = (Vec::new(), Vec::new());
        let mut note = |outcome: io::Result<Vec<PathBuf>>| match outcome {
            Ok(paths) => disabled.extend(paths),
            Err(error) => failures.push(error),
        };
        let dot_gits = changed.iter().filter(|path| is_dot_git(path) && self.after.get(path).is_some());
        let (folders, pointers): (Vec<&Path>, Vec<&Path>) =
            dot_gits.partition(|path| self.after.get(path) == Some(&Node::Repository));
        for path in folders.into_iter().map(|path| self.root.join(path)) {
            note(
                self.disarm_in_place(&path, &mut safe_git_dirs)
                    .or_else(|_| set_aside(&path.join("HEAD")).map(|_| vec![path])),
            );
        }
        for path in pointers {
            note(self.check_pointer(path, &safe_git_dirs));
        }
        for dir in self.touched_git_dirs(&changed) {
            if !Inspection::of(&dir).is_ok_and(|found| found.suspects.is_empty()) {
                note(set_aside(&dir.join("HEAD")).map(|_| vec![dir.join("HEAD")]));
            } else {
                self.stop_borrowing(&dir);
            }
        }
        disabled
    }

    pub(super) fn has_new_dot_git(&self) -> bool {
        self.before.differences(self.after).into_iter().any(is_dot_git)
    }

    /// A `.git` that is a file or a link may lead only to a git folder that is known to be safe.
    fn check_pointer(&self, path: &Path, safe_git_dirs: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
        let (dot_git, checkout) = (self.root.join(path), path.parent().unwrap_or(path));
        let text = if is_file(&dot_git) { fs::read_to_string(&dot_git).unwrap_or_default() } else { String::new() };
        if let Some(named) = text.strip_prefix("gitdir: ").map(|named| named.trim_end_matches(['\n', '\r'])) {
            let is_safe = |dir: PathBuf| {
                safe_git_dirs.contains(&dir) || self.git_folders.iter().any(|folder| dir.starts_with(&folder.users))
            };
            // A link on the way could later be turned elsewhere.
            let on_host = self.root.join(checkout).join(named);
            if on_host.canonicalize().is_ok_and(|real| real == normalized(&on_host) && is_safe(real)) {
                return Ok(Vec::new());
            }
            if let Some(module) = self.agents_module(&normalized(&self.target.join(checkout).join(named))) {
                return self.adopt(&module, &dot_git);
            }
        }
        set_aside(&dot_git).map(|_| vec![dot_git])
    }

    /// A submodule that the agent has cloned has its git folder in the agent's copy of the parent's.
    fn agents_module(&self, in_container: &Path) -> Option<PathBuf> {
        let find = |folder: &GitFolder| {
            let inside = in_container.strip_prefix(&folder.target).ok()?;
            let module = folder.agents.canonicalize().ok()?.join(inside);
            let is_new = !folder.users.join(inside).exists() && is_folder(&module.join("objects"));
            (is_new && module.canonicalize().ok()? == module).then_some(module)
        };
        self.git_folders.iter().find_map(find)
    }

    /// Folders that pass for bare repositories, if the run made them so or changed more than their data.
    fn touched_git_dirs(&self, changed: &[&Path]) -> BTreeSet<PathBuf> {
        let mut touched = BTreeSet::new();
        for path in changed {
            for (entry, dir) in path.ancestors().zip(path.ancestors().skip(1)) {
                let name = entry.file_name().unwrap_or_default().to_string_lossy();
                let is_mark = ["HEAD", "objects", "refs"].iter().any(|mark| mark.eq_ignore_ascii_case(&name));
                if !disarm::is_data(&name) || (is_mark && entry == *path) {
                    touched.insert(dir);
                }
            }
        }
        let is_still_a_folder =
            |dir: &&Path| self.after.get(dir).is_none_or(|node| matches!(node, Node::Folder { .. }));
        let dirs = touched.into_iter().filter(is_still_a_folder).map(|dir| self.root.join(dir));
        dirs.filter(|dir| dir.canonicalize().is_ok_and(|real| real == *dir) && disarm::is_git_dir(dir)).collect()
    }

    fn disarm_in_place(&self, git_dir: &Path, safe_git_dirs: &mut Vec<PathBuf>) -> io::Result<Vec<PathBuf>> {
        let inspection = Inspection::of(git_dir)?;
        inspection.disarm()?;
        inspection.git_dirs.iter().for_each(|dir| self.stop_borrowing(dir));
        safe_git_dirs.extend(inspection.git_dirs);
        Ok(inspection.suspects)
    }

    /// Gives the checkout a `.git` folder of its own in place of the file.
    fn adopt(&self, module: &Path, dot_git: &Path) -> io::Result<Vec<PathBuf>> {
        let (draft, nested) = (module.with_added_extension("hx-draft"), module.join("modules"));
        remove_tree(&draft)?;
        copy_tree(module, &draft, &|path| path != nested)?;
        self.disarm_in_place(&draft, &mut Vec::new())?;
        fs::remove_file(dot_git)?;
        move_tree(&draft, dot_git).map(|()| Vec::new())
    }

    /// A clone of the workspace borrows the user's objects by a path that only the container has, so it gets a copy.
    /// Any other lender is dropped, or the agent could have any repository of this machine copied.
    fn stop_borrowing(&self, git_dir: &Path) {
        let list = git_dir.join("objects/info/alternates");
        let on_host = |line: &str| {
            let lender = normalized(line.as_ref());
            let in_folder = |folder: &GitFolder| {
                let inside = lender.strip_prefix(&folder.original).or_else(|_| lender.strip_prefix(&folder.target));
                Some(format!("{}\n", folder.users.join(inside.ok()?).display()))
            };
            self.git_folders.iter().find_map(in_folder)
        };
        let lenders = String::from_iter(fs::read_to_string(&list).unwrap_or_default().lines().filter_map(on_host));
        if lenders.is_empty() {
            return;
        }
        let git = Git::in_dir(git_dir).with("GIT_DIR", git_dir);
        let copied = fs::write(&list, lenders).and_then(|()| git.change(&["repack", "-a", "-d", "-n", "-q"], b""));
        if let Err(error) = copied.and_then(|()| fs::remove_file(&list)) {
            tracing::debug!("{} still uses the git objects of another repository: {error}", git_dir.display());
        }
    }
}
