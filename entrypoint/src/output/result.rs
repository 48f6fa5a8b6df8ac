//! `result.json`. Ours is the copy in memory; from the file only the model's own fields are ever read.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Instant;

use hx_contract::envelope::{Artifact, Envelope, Status, StopReason};
use hx_contract::files;
use hx_contract::json::{self, Object};
use hx_contract::vars::{self, Vars};
use nix::fcntl::OFlag;

use crate::Stop;

const MAX_RESULT_BYTES: u64 = 1 << 20;
const RESERVE_BYTES: usize = 64 << 10;

pub struct ResultFile {
    pub envelope: Envelope,
    dir: PathBuf,
    started: Instant,
    /// An unlinked file that holds room for the final result, in case the disk fills up.
    reserve: Option<File>,
}

/// What a skill written for the older image leaves in the file.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ModelsFields {
    pub err: Option<i64>,
    pub msg: Option<String>,
    pub status: Option<Status>,
    pub summary: Option<String>,
    pub artifacts: Vec<Artifact>,
}

impl ResultFile {
    pub fn new(vars: &Vars) -> Self {
        let envelope = Envelope::scaffold(vars.string(vars::RUN_ID).unwrap_or_default(), super::now(), vars);
        Self { envelope, dir: super::dir(vars), started: Instant::now(), reserve: None }
    }

    pub fn write_scaffold(&mut self) -> io::Result<()> {
        fs::create_dir_all(&self.dir)?;
        // If no new file fits, an earlier run's success must still not survive.
        self.write().inspect_err(|_| self.erase())?;
        self.reserve = take_room(&self.dir).ok();
        Ok(())
    }

    pub fn write(&self) -> io::Result<()> {
        super::write_json(&self.dir.join(files::RESULT), &self.envelope)
    }

    pub fn is_disk_full(&self) -> bool {
        take_room(&self.dir).is_err_and(|error| super::is_for_want_of_room(&error))
    }

    fn erase(&self) {
        let _ = fs::remove_file(self.dir.join(files::RESULT));
    }

    /// The error says what is wrong with the file.
    pub fn read_models_fields(&self) -> Result<ModelsFields, String> {
        let mut bytes = Vec::new();
        // Opening a pipe that the agent put here must not block.
        let file =
            OpenOptions::new().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(self.dir.join(files::RESULT));
        file.and_then(|file| file.take(MAX_RESULT_BYTES).read_to_end(&mut bytes)).map_err(|error| error.to_string())?;
        let text = json::mend(&mut bytes).trim_start_matches('\u{feff}');
        let result = Object::parse(text).ok_or("it is not a JSON object")?;
        let data = result.object("data").unwrap_or_default();
        let status = data.text("status").map(|status| status.trim().to_ascii_lowercase());
        Ok(ModelsFields {
            err: result.raw("err").map(|_| result.get("err").ok_or("err is not a whole number")).transpose()?,
            msg: result.string("msg"),
            status: status.and_then(|status| serde_json::from_value(status.into()).ok()),
            summary: data.string("summary"),
            artifacts: data.get("artifacts").unwrap_or_default(),
        })
    }

    /// Writes the final result and returns the exit code, which is 10 if no result can be written.
    pub fn close(mut self, stop: &Stop) -> u8 {
        self.envelope.close(stop.reason, &stop.msg, super::now(), self.started.elapsed().as_secs_f64());
        self.reserve = None;
        let written = self.write().or_else(|_| {
            // The agent may have removed the folder, taken away our right to write, or filled the disk.
            self.erase();
            fs::create_dir_all(&self.dir)?;
            let mode = fs::metadata(&self.dir)?.permissions().mode();
            let _ = fs::set_permissions(&self.dir, Permissions::from_mode(mode | 0o700));
            self.write()
        });
        if written.is_ok() { stop.reason.exit_code() } else { StopReason::SystemError.exit_code() }
    }
}

/// The room is free again when the file is dropped.
fn take_room(dir: &Path) -> io::Result<File> {
    let mut file = tempfile::tempfile_in(dir)?;
    file.write_all(&[1; RESERVE_BYTES])?;
    Ok(file)
}
