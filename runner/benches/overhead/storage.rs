//! Rows on what a home stores, and on how soon a sample of a large repository starts.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use crate::checkpoints::make_repository;
use crate::measure::*;
use crate::support::sandbox::Sandbox;
use crate::support::scripts::{PATCH, follow_guidance};
use crate::support::*;

const FILE_BYTES: usize = 50_000;

fn noise(path: &Path, bytes: usize, random: &mut fastrand::Rng) {
    let mut content = vec![0; bytes];
    random.fill(&mut content);
    fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
}

/// `HX_BENCH_SCALE=1` leaves out the tenfold sizes.
fn scales() -> Vec<usize> {
    std::env::var("HX_BENCH_SCALE").map_or(vec![1, 10], |scale| vec![scale.parse().unwrap()])
}

pub fn space() {
    for scale in scales() {
        sharing(100 * scale);
        appends(10 * scale);
    }
}

fn sharing(size: usize) {
    let (sandbox, mut random) = (Sandbox::new(serve(follow_guidance)), fastrand::Rng::with_seed(2));
    for number in 0..size * 1_000_000 / FILE_BYTES {
        noise(&sandbox.work.join(format!("{}/{number}.bin", number / 100)), FILE_BYTES, &mut random);
    }
    sandbox.sh("git init -q; git config gc.auto 0; git -c core.compression=0 add .; git commit -qm first");
    let added_by = |work: &dyn Fn()| {
        let before = megabytes(&sandbox.home);
        work();
        megabytes(&sandbox.home) - before
    };
    let record = || drop(sandbox.record(""));
    let measure = format!("A run's record of {} MB that cannot be compressed", thousands(size));
    ratio_row(&measure, "the files", [added_by(&record), size as f64], "MB", 1.1);
    let replay = || drop(sandbox.hx(&format!("replay last {PATCH} --samples 10 --jobs 2"), 0));
    plain_row("A 10 + 10 replay of it adds", added_by(&replay), "MB", Some(5.0));
    plain_row("A second run of it adds", added_by(&record), "MB", Some(5.0));
}

fn appends(size: usize) {
    let stored_with = |command: &str| {
        let sandbox = Sandbox::new(by_turn(vec![bash(command); 10].into_iter().chain([done()]).collect()));
        noise(&sandbox.work.join("log"), size * 1_000_000, &mut fastrand::Rng::with_seed(3));
        sandbox.sh("git init -q; git -c core.compression=0 add .; git commit -qm first");
        sandbox.record("");
        megabytes(&sandbox.home)
    };
    let added = stored_with("echo one more line >> log") - stored_with("true");
    plain_row(&format!("Ten small appends to a {size} MB file add"), added, "MB", Some(2.0));
}

pub fn sample_start() {
    for files in scales().into_iter().map(|scale| 20_000 * scale) {
        let [large, tiny] = [files, 10].map(|files| {
            let sandbox = Sandbox::new(by_turn(vec![bash("echo note > note.txt"), done()]));
            make_repository(&sandbox.work, files);
            sandbox.record("");
            sandbox.hx("fork last --anchor turn:1 --out ../fork", 0);
            sandbox
        });
        let copy = || {
            let took = seconds(|| succeed(Command::new("cp").arg("-a").arg(&large.work).arg(large.path("copy"))));
            sh(&large.path(""), "rm -rf copy; sync");
            took
        };
        let rounds = if files > 20_000 { 3 } else { 7 };
        let times = medians(rounds, [&mut || to_first_request(&large), &mut || copy() + to_first_request(&tiny)]);
        let measure = format!("A sample's start to its first request, {} files", thousands(files));
        ratio_row(&measure, "`cp -a` and a start on 10 files", times, "s", 1.3);
    }
}

/// As hx starts a sample: its workspace is a volume, and the fork's content stays out of its output.
fn to_first_request(sandbox: &Sandbox) -> f64 {
    let (root, url) = (sandbox.path(""), sandbox.model.base_url(hx_scripted_model::Protocol::OpenAi));
    sh(&root, "rm -rf out; mkdir out; sync");
    let started = Instant::now();
    let mounts = r#"-v "$PWD/fork":/fork:ro -v "$PWD/out":/output -v /workspace"#;
    let variables = format!("-e HX_FORK_DIR=/fork -e HX_BASE_IS_KEPT=on -e HX_MODEL_BASE_URL={url}");
    sh(&root, &format!("podman run --rm --network host {mounts} {variables} {}; sync", image()));
    (sandbox.model.take_requests()[0].arrived - started).as_secs_f64()
}
