//! Rows on checkpoints. They call the entrypoint's recorder directly, so that no container's start hides it.

use std::fs;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use hx_checkpoint::{Options, Reach, Recorder};
use hx_contract::mask::Masker;
use hx_contract::vars::Vars;

use crate::measure::*;
use crate::support::*;

const EDITS: usize = 100;
/// This many of the edits are timed.
const ROUNDS: usize = 31;

fn source_file(number: usize) -> String {
    format!("pkg{}/mod{}/file{number}.rs", number / 1000, number / 20)
}

/// As after a clone, its objects are in one pack. Importing them is far quicker than `git add` and `git gc`.
pub fn make_repository(dir: &Path, files: usize) {
    fs::create_dir_all(dir).unwrap();
    sh(dir, "git init -q -b main; git config gc.auto 0");
    let mut command = Command::new("git");
    command.args(["fast-import", "--quiet", "--depth=0"]).current_dir(dir).stdin(Stdio::piped());
    let mut git = command.spawn().unwrap();
    let mut stream = BufWriter::new(git.stdin.take().unwrap());
    writeln!(stream, "commit refs/heads/main\ncommitter Bench <bench@example.com> 1700000000 +0000\ndata 5\nfirst")
        .unwrap();
    let mut add =
        |path: &str, text: &str| writeln!(stream, "M 644 inline {path}\ndata {}\n{text}", text.len()).unwrap();
    add(".gitignore", "target/\nnode_modules/\n*.log\n");
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..files {
        let bytes = random.usize(200..4000);
        add(&source_file(number), &prose(&mut random, bytes));
    }
    drop(stream);
    assert!(git.wait().unwrap().success());
    sh(dir, "git reset -q --hard; sync; sleep 1; git status");
}

pub fn rows() {
    for (files, rounds) in scales().into_iter().map(|scale| (20_000 * scale, if scale == 1 { 3 } else { 1 })) {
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
        let mut edit_and_record = || {
            turn += 1;
            let path = repository.join(source_file(turn * 97));
            fs::write(&path, read(&path) + "// edited\n").unwrap();
            seconds(|| recorder.record(turn as u64).unwrap())
        };
        let times = in_turn(ROUNDS, [&mut edit_and_record, &mut || git(&["status"])]);
        for _ in ROUNDS..EDITS {
            edit_and_record();
        }
        close_row(&format!("A checkpoint after a one-file edit, {size} files"), "`git status`", times, 1.1);
        ratio_row(&format!("The first checkpoint, {size} files"), "`git clone --depth 1`", first_times, "s", 1.0);
        let sizes = [megabytes(&store), first_size];
        ratio_row(
            &format!("Storage after {EDITS} small edits, {size} files"),
            "the first checkpoint",
            sizes,
            "MB",
            1.2,
        );
    }
}
