//! The recorder against the real git and git-lfs.

mod mixes;
mod round_trip;
mod storage;
mod trouble;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use hx_checkpoint::{Archive, Folders, INDEX, Index, Options, Reach, Recorder};

/// A workspace, with a home folder and a place for checkpoints beside it.
struct Place {
    root: tempfile::TempDir,
    workspace: PathBuf,
    dir: PathBuf,
}

fn in_container() -> Options {
    Options { reach: Reach::Container, ..Options::default() }
}

impl Place {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let [workspace, dir] = ["workspace", "checkpoints"].map(|name| root.path().join(name));
        fs::create_dir(&workspace).unwrap();
        Self { root, workspace, dir }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.sh_in(&self.workspace, script)
    }

    #[track_caller]
    fn sh_in(&self, dir: &Path, script: &str) -> String {
        let mut command = Command::new("bash");
        command.args(["-ec", script]).current_dir(dir).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", self.root.path()).envs([("GIT_CONFIG_NOSYSTEM", "1"), ("LC_ALL", "C")]);
        command.env("GIT_ALLOW_PROTOCOL", "file");
        for who in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{who}_NAME"), "test").env(format!("GIT_{who}_EMAIL"), "test@localhost");
        }
        let output = command.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    fn recorder(&self) -> Recorder {
        Recorder::new(&self.workspace, &self.dir, in_container())
    }

    fn archive(&self, turn: u64) -> Archive {
        Archive::open(&index_in(&self.dir, turn), Folders::new([&self.dir])).unwrap()
    }

    fn restore(&self, turn: u64) -> PathBuf {
        let restored = tempfile::tempdir_in(self.root.path()).unwrap().keep();
        self.archive(turn).restore(&restored).unwrap();
        restored
    }

    /// Writes `changes.patch` beside the workspace.
    fn write_patch(&self, recorder: &mut Recorder, only_small_files: bool) -> Vec<String> {
        recorder.write_changes(File::create(self.path("changes.patch")).unwrap(), only_small_files).unwrap().too_large
    }
}

fn index_in(dir: &Path, turn: u64) -> Index {
    Index::parse(&fs::read(dir.join(INDEX)).unwrap(), Some(turn)).unwrap().unwrap()
}
