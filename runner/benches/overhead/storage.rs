//! Rows on what a home stores.

use std::fs;
use std::path::Path;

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
        [megabytes(&sandbox.home), megabytes(&sandbox.home.join("undo"))]
    };
    let ([all, undo], [all_unchanged, undo_unchanged]) =
        (stored_with("echo one more line >> log"), stored_with("true"));
    plain_row(&format!("Ten small appends to a {size} MB file add"), all - all_unchanged, "MB", Some(2.0));
    plain_row("Of that, for `hx run undo`", undo - undo_unchanged, "MB", None);
}
