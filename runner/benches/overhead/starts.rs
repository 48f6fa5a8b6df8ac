//! Rows on what is prepared once: how soon a further sample starts, `hx init` reaches the tests, and a suite begins.

use std::time::{Instant, SystemTime};

use crate::checkpoints::make_repository;
use crate::measure::*;
use crate::support::sandbox::{Sandbox, sample_dirs};
use crate::support::*;

const INSTALL: &str = "for n in $(seq 500); do mkdir -p node_modules/$n; for m in $(seq 20); do seq 300 > node_modules/$n/$m.js; done; done";

fn recorded(files: usize, project: &str) -> Sandbox {
    let sandbox = Sandbox::new(by_turn(vec![bash("echo note > note.txt"), done()]));
    make_repository(&sandbox.work, files);
    std::fs::write(sandbox.work.join("hx.yaml"), project).unwrap();
    sandbox.record("");
    sandbox
}

/// The medians, over the samples after the first, of the time to the first request and of the whole sample.
fn further_sample(sandbox: &Sandbox) -> [f64; 2] {
    let replay = sandbox.json("replay last --anchor turn:1 --samples 6 --jobs 1", 0);
    let (now, clock) = (Instant::now(), SystemTime::now());
    let samples = [sample_dirs(&replay, "control"), sample_dirs(&replay, "patched")].concat();
    // A sample's folder is made just before its container.
    let mut starts = Vec::from_iter(samples.iter().map(|dir| dir.metadata().unwrap().created().unwrap()));
    starts.sort();
    let requests = sandbox.model.take_requests();
    assert_eq!(requests.len(), starts.len());
    let between = |from: &SystemTime, to: SystemTime| to.duration_since(*from).unwrap().as_secs_f64();
    let waits = starts.iter().zip(&requests).map(|(start, request)| between(start, clock - (now - request.arrived)));
    let wholes = starts.windows(2).map(|pair| between(&pair[0], pair[1]));
    [median(waits.skip(1).collect()), median(wholes.collect())]
}

pub fn samples() {
    let tiny = recorded(10, "");
    let sizes = scales().into_iter().map(|scale| (20_000 * scale, String::new(), "files"));
    for (files, project, what) in sizes.chain([(10, format!("setup: {INSTALL}"), "installed files")]) {
        let large = recorded(files, &project);
        let [[start, whole], [tiny_start, _]] = [&large, &tiny].map(further_sample);
        let count = thousands(if project.is_empty() { files } else { 10_000 });
        let measure = format!("A further sample's start to its first request, {count} {what}");
        ratio_row(&measure, "10 files", [start, tiny_start], "s", 1.3);
        plain_row("That sample of one turn, with its checkpoint and its patch", whole, "s", None);
        large.hx("image prune --all", 0);
    }
}

pub fn init() {
    let sandbox = Sandbox::new(by_turn(vec![done()]));
    make_repository(&sandbox.work, 1000);
    let containerfile = format!("FROM {}\n", image());
    let project = format!("containerfile: Containerfile\nsetup: {INSTALL}\nverify: 'true'\n");
    for (name, text) in [("Containerfile", containerfile), ("hx.yaml", project)] {
        std::fs::write(sandbox.work.join(name), text).unwrap();
    }
    sandbox.hx("init", 0);
    let [took] = medians(11, [&mut || seconds(|| sandbox.hx("init", 0))]);
    plain_row("`hx init` with nothing changed and tests that take no time, 1,000 files", took, "s", Some(2.0));
    sandbox.hx("image prune --all", 0);
}

pub fn suite() {
    let sandbox = recorded(5000, "");
    sandbox.hx("case add last --name 1 --anchor turn:1 --check true", 0);
    sandbox.sh(
        "rm note.txt; for n in $(seq 2 200); do cp -r hx-cases/1 hx-cases/$n; done; git add -A; git commit -qm cases",
    );
    sandbox.sh("echo 'Be brief.' > AGENTS.md");
    let first_container = &mut || {
        let mut test = None;
        let took = seconds(|| {
            test = Some(sandbox.start("test --try-change HEAD"));
            // hx notes a job just before it creates its container.
            wait_until("the first container", || sandbox.active_jobs() > 0);
        });
        let test = test.unwrap();
        test.signal(nix::sys::signal::Signal::SIGINT);
        test.ends_with(4);
        took
    };
    let [took] = medians(3, [first_container]);
    plain_row("`hx test` on 200 cases to its first container, 5,000 files", took, "s", Some(5.0));
}
