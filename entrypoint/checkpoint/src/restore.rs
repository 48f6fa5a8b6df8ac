//! Fills an empty folder from checkpoints. They come from an agent's output folder, so this runs inside the
//! sample's container and never on the host.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, UNIX_EPOCH};

use crate::git::Git;
use crate::index::{self, Index};
use crate::layer::{self, Entry, Kind};
use crate::repository::{RepositoryState, STATE_FILES};

/// Restores the last checkpoint of `index`, whose files are in `dir`.
pub fn restore(dir: &Path, index: &Index, workspace: &Path) -> io::Result<()> {
    let state = index.0.iter().rev().find_map(|checkpoint| checkpoint.repository.as_ref());
    let state = state.filter(|_| index.last().is_repository);
    std::thread::scope(|scope| {
        let repository = state.map(|state| scope.spawn(move || restore_repository(dir, index, state, workspace)));
        restore_files(dir, index, workspace)?;
        repository.map_or(Ok(()), |thread| thread.join().expect("restoring does not panic"))
    })?;
    if state.is_some() {
        // Without fresh stat data, plumbing such as `git diff-files` would report every file as changed.
        Git::in_dir(workspace).text(&["update-index", "-q", "--unmerged", "--refresh"], "")?;
    }
    Ok(())
}

fn restore_files(dir: &Path, index: &Index, workspace: &Path) -> io::Result<()> {
    // A read-only folder could not be filled, so folders get their modes last.
    let mut folder_modes = BTreeMap::<PathBuf, u32>::new();
    for checkpoint in index.0.iter().filter(|checkpoint| checkpoint.has_layer) {
        layer::read(&dir.join(index::layer_name(checkpoint.turn)), |entry| {
            let path = workspace.join(entry.path);
            match entry.kind {
                Kind::Dir => folder_modes.insert(path.clone(), entry.mode),
                _ => folder_modes.remove(&path),
            };
            apply(entry, &path).map_err(crate::at(&path)).map(|()| true)
        })?;
    }
    folder_modes.iter().rev().try_for_each(|(path, mode)| fs::set_permissions(path, Permissions::from_mode(*mode)))
}

fn apply(entry: Entry, path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(old) if old.is_dir() && entry.kind == Kind::Dir => return Ok(()),
        Ok(old) if old.is_dir() => fs::remove_dir_all(path)?,
        Ok(_) => fs::remove_file(path)?,
        Err(_) => {}
    }
    match entry.kind {
        Kind::Removed => Ok(()),
        Kind::Dir => fs::create_dir(path),
        Kind::Symlink => {
            let mut target = Vec::new();
            entry.content.read_to_end(&mut target)?;
            symlink(OsStr::from_bytes(&target), path)
        }
        Kind::File => {
            let mut file = File::create_new(path)?;
            io::copy(entry.content, &mut file)?;
            file.set_permissions(Permissions::from_mode(entry.mode))?;
            file.set_modified(UNIX_EPOCH.checked_add(Duration::from_secs(entry.mtime)).unwrap_or(UNIX_EPOCH))
        }
    }
}

fn restore_repository(dir: &Path, index: &Index, state: &RepositoryState, workspace: &Path) -> io::Result<()> {
    let git = Git::in_dir(workspace);
    let git_dir = workspace.join(".git");
    git.text(&["init", "--quiet", "--template=", &format!("--object-format={}", state.object_format)], "")?;
    for checkpoint in index.0.iter().filter(|checkpoint| checkpoint.has_pack) {
        let path = dir.join(index::pack_name(checkpoint.turn));
        let mut pack = File::open(&path).map_err(crate::at(&path))?;
        let feed = |stdin: &mut dyn Write| io::copy(&mut pack, stdin).map(drop);
        git.stream(&["-c", "core.fsync=none", "index-pack", "--stdin"], feed, Stdio::null())?;
    }
    if !state.shallow.is_empty() {
        fs::write(git_dir.join("shallow"), state.shallow.join("\n") + "\n")?;
    }

    let is_state_file = |name: &str| STATE_FILES.iter().any(|known| Path::new(name).starts_with(known));
    let refs = state.refs.iter().filter(|(name, _)| name.starts_with("refs/"));
    let refs = refs.map(|(name, value)| (name.as_str(), format!("{value}\n")));
    let files = state.files.iter().filter(|(name, _)| is_state_file(name));
    let files = files.map(|(name, content)| (name.as_str(), content.clone()));
    for (name, content) in refs.chain(files).chain([("HEAD", format!("{}\n", state.head))]) {
        let path = git_dir.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&git_dir))?;
        fs::write(path, content)?;
    }
    for (key, value) in &state.config {
        let mode = if key.starts_with("core.") { "--replace-all" } else { "--add" };
        git.text(&["config", mode, "--", key, value], "")?;
    }

    if state.head.strip_prefix("ref: ").is_none_or(|branch| state.refs.contains_key(branch)) {
        git.text(&["read-tree", "HEAD"], "")?;
    }
    if !state.staged.is_empty() {
        git.text(&["update-index", "--index-info"], &(state.staged.join("\n") + "\n"))?;
    }
    Ok(())
}
