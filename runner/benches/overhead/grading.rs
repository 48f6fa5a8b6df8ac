//! What a protected check adds to samples that change no protected file.

use crate::checkpoints::make_repository;
use crate::measure::*;
use crate::support::sandbox::Sandbox;
use crate::support::*;

pub fn rows() {
    for files in [10, 20_000] {
        let sandbox = Sandbox::new(by_turn(vec![bash("echo 1 > note.txt"), bash("echo 2 > note.txt"), done()]));
        make_repository(&sandbox.work, files);
        sandbox.sh("echo true > test.sh");
        sandbox.record("");
        // Only the samples count, since a replay also prepares their start and tries its check.
        let samples = |flags: &str| {
            let replay = sandbox.json(&format!("replay last --anchor turn:1 --samples 2 --jobs 1 {flags}"), 0);
            // With no treatment, the two arms are alike.
            let dirs = ["control", "patched"].map(|arm| sandbox::sample_dirs(&replay, arm)).concat();
            median(
                dirs.iter()
                    .map(|dir| read_json(dir.join("result.json"))["data"]["durationSec"].as_f64().unwrap())
                    .collect(),
            )
        };
        let times = in_turn(7, [&mut || samples("--check 'sh test.sh'"), &mut || samples("")]);
        close_row(&format!("A sample with a protected check, {} files", thousands(files)), "with no check", times, 1.2);
    }
}
