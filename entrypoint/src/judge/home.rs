//! The home folder as it was before the agent started. Tools obey files there: one line in `~/.npmrc` passes
//! any `npm test`. An empty home would not do, since images keep toolchains in it and callers mount logins.

use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

/// Settings such as `~/.npmrc` and `~/.cargo/config.toml` are small and near the top.
const SETTINGS_DEPTH: usize = 2;
const MAX_SETTINGS_BYTES: u64 = 64 << 10;
const MAX_SETTINGS_FILES: usize = 500;

pub struct EarlierHome {
    home: PathBuf,
    workspace: PathBuf,
    /// By the file systems' clock, which lags the process's.
    taken_at: (i64, i64),
    settings: Vec<(PathBuf, Permissions, Vec<u8>)>,
}

impl EarlierHome {
    pub fn remember(home: &Path, workspace: &Path, scratch: &Path) -> io::Result<Self> {
        let home = fs::canonicalize(home)?;
        let mut settings = Vec::new();
        let walk = WalkBuilder::new(&home).standard_filters(false).max_depth(Some(SETTINGS_DEPTH)).build();
        for entry in walk.flatten().filter(|entry| !entry.path().starts_with(workspace)) {
            if settings.len() < MAX_SETTINGS_FILES
                && let Ok(metadata) = entry.metadata()
                && metadata.is_file()
                && metadata.len() <= MAX_SETTINGS_BYTES
                && let Ok(bytes) = fs::read(entry.path())
            {
                settings.push((entry.into_path(), metadata.permissions(), bytes));
            }
        }
        let taken_at = ctime(&tempfile::tempfile_in(scratch)?.metadata()?);
        Ok(Self { home, workspace: workspace.to_owned(), taken_at, settings })
    }

    /// Makes `copy` from links to all that is untouched, and says whether anything was left out.
    pub fn rebuild_at(&self, copy: &Path) -> io::Result<bool> {
        let mut untouched = Vec::new();
        if self.collect_untouched(&self.home, &mut untouched) {
            return symlink(&self.home, copy).map(|()| false);
        }
        fs::create_dir(copy)?;
        let place_of = |original: &Path| {
            let place = copy.join(original.strip_prefix(&self.home).map_err(io::Error::other)?);
            fs::create_dir_all(place.parent().unwrap_or(copy)).map(|()| place)
        };
        for original in &untouched {
            symlink(original, place_of(original)?)?;
        }
        for (original, permissions, bytes) in &self.settings {
            let place = place_of(original)?;
            if !place.exists() {
                fs::write(&place, bytes)?;
                fs::set_permissions(&place, permissions.clone())?;
            }
        }
        Ok(true)
    }

    /// Adds the largest untouched parts of `path`, and says whether that is the whole of it.
    fn collect_untouched(&self, path: &Path, untouched: &mut Vec<PathBuf>) -> bool {
        let Ok(metadata) = fs::symlink_metadata(path) else { return false };
        let first = untouched.len();
        let mut is_whole = path == self.workspace || ctime(&metadata) <= self.taken_at;
        if metadata.is_dir() && path != self.workspace {
            for entry in fs::read_dir(path).into_iter().flatten().flatten() {
                is_whole &= self.collect_untouched(&entry.path(), untouched);
            }
        }
        if is_whole {
            untouched.truncate(first);
            untouched.push(path.to_owned());
        }
        is_whole
    }
}

fn ctime(metadata: &Metadata) -> (i64, i64) {
    (metadata.ctime(), metadata.ctime_nsec())
}
