//! Rows on checkpoints. They call the entrypoint's recorder directly, so that no container's start hides it.

use std::fs;
use std::path::Path;
use std::process::Command;

use hx_checkpoint::{Options, Reach, Recorder};
use hx_contract::mask::Masker;
use hx_contract::vars::Vars;

use crate::measure::*;
use crate::support::*;

fn source_file(number: usize) -> String {
    format!("pkg{}/mod{}/file{number}.rs", number / 1000, number / 20)
}

pub fn make_repository(dir: &Path, files: usize) {
    let mut random = fastrand::Rng::with_seed(1);
    for path in (0..files).map(|number| dir.join(source_file(number))) {
        let bytes = random.usize(200..4000);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, prose(&mut random, bytes))).unwrap();
    }
    fs::write(dir.join(".gitignore"), "target/\nnode_modules/\n*.log\n").unwrap();
    sh(dir, "git init -q; git config gc.auto 0; git add .; git commit -qm first; git gc -q; sync; sleep 1; git status");
}

pub fn rows() {
    for (files, rounds) in [(20_000, 5), (200_000, 1)] {
        let root = tempfile::tempdir().unwrap();
        let (repository, store, size) =
            (root.path().join("repository"), root.path().join("checkpoints"), thousands(files));
        make_repository(&repository, files);
        let git = |args: &[&str]| seconds(|| succeed(Command::new("git").args(args).current_dir(&repository)));
        // A real run has a key to look out for in every file.
        let masker = Masker::new(&Vars::from_iter([("MODEL_KEY", "made-up-key-for-the-benchmark")]), &[]);
        let options = Options { masker, reach: Reach::Container, ..Options::default() };

        // Neither side may pay for the other's unwritten pages, or for files that have left the cache.
        let settle = || sh(&repository, "rm -rf ../clone; sync; tar -c . | wc -c");
        let mut recorder = None;
        let first = &mut || {
            let _ = fs::remove_dir_all(&store);
            settle();
            let recorder = recorder.insert(Recorder::new(&repository, &store, options.clone()));
            seconds(|| recorder.record(0).unwrap())
        };
        let clone = &mut || {
            settle();
            git(&["clone", "--quiet", "--depth", "1", &format!("file://{}", repository.display()), "../clone"])
        };
        let first_times = medians(rounds, [first, clone]);
        settle();

        let (mut recorder, first_size, mut turn) = (recorder.unwrap(), megabytes(&store), 0);
        let edit_and_record = &mut || {
            turn += 1;
            let path = repository.join(source_file(turn * 97));
            fs::write(&path, read(&path) + "// edited\n").unwrap();
            seconds(|| recorder.record(turn as u64).unwrap())
        };
        let times = in_turn(100, [edit_and_record, &mut || git(&["status"])]);
        close_row(&format!("A checkpoint after a one-file edit, {size} files"), "`git status`", times, 1.1);
        ratio_row(&format!("The first checkpoint, {size} files"), "`git clone --depth 1`", first_times, "s", 1.0);
        let sizes = [megabytes(&store), first_size];
        ratio_row(&format!("Storage after 100 small edits, {size} files"), "the first checkpoint", sizes, "MB", 1.2);
    }
}
