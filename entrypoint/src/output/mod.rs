//! Everything that is written to the output folder.

mod checkpoints;
mod result;
mod stream;
mod trace;

pub use checkpoints::Checkpoints;
pub use result::{ModelsFields, ResultFile};
pub use trace::Trace;

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use hx_contract::envelope::StopReason;
use hx_contract::files;
use hx_contract::vars::{self, Vars};

pub fn dir(vars: &Vars) -> PathBuf {
    let dir = vars.text(vars::OUTPUT_DIR).unwrap_or(files::DEFAULT_OUTPUT_DIR);
    std::path::absolute(dir).unwrap_or_else(|_| dir.into())
}

pub fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}

/// Removes what an earlier run left, and nothing else.
pub fn remove_earlier_run(dir: &Path) {
    for name in [files::SESSION, files::REQUESTS, files::SETTINGS, files::CHANGES, files::CHECK] {
        let _ = fs::remove_file(dir.join(name));
    }
    remove_subagents(dir);
    for entry in fs::read_dir(dir.join(files::CHECKPOINTS)).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_of_format_1 = matches!(name.trim_start_matches(char::is_numeric), ".tar.gz" | ".pack");
        if name == hx_checkpoint::INDEX || hx_checkpoint::is_pack_name(&name) || is_of_format_1 {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// A link on the way there is removed, and not followed.
pub fn remove_subagents(dir: &Path) {
    let subagents = dir.join(files::SUBAGENTS);
    let _ = match subagents.parent().filter(|parent| parent.is_symlink()) {
        Some(link) => fs::remove_file(link),
        None => fs::remove_dir_all(subagents),
    };
}

/// A new file to append to, in place of any older one.
pub fn create(path: &Path) -> io::Result<fs::File> {
    let _ = fs::remove_file(path);
    fs::File::options().append(true).create_new(true).open(path)
}

/// Replaces whatever is at `path` in one step, be it a link, a pipe or a folder that the agent put there.
pub fn replace(path: &Path, write: impl FnOnce(&mut fs::File) -> io::Result<()>) -> io::Result<()> {
    let mut builder = tempfile::Builder::new();
    let mut file = builder.permissions(Permissions::from_mode(0o644)).tempfile_in(path.parent().unwrap_or(path))?;
    write(file.as_file_mut())?;
    if fs::symlink_metadata(path).is_ok_and(|old| old.is_dir()) {
        fs::remove_dir_all(path)?;
    }
    file.persist(path).map(drop).map_err(|error| error.error)
}

pub fn write_json(path: &Path, value: &impl serde::Serialize) -> io::Result<()> {
    replace(path, |file| file.write_all((serde_json::to_string_pretty(value)? + "\n").as_bytes()))
}

pub fn print_closing_line(run_id: &str, code: u8, reason: StopReason, msg: &str) {
    let line = format!("hx: run {run_id} ended with exit {code} ({reason}): {msg}").replace(char::is_control, " ");
    let _ = writeln!(io::stderr(), "{line}");
}

pub fn is_for_want_of_room(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}
