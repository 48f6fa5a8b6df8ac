//! Rows on the hook of `hx record`, run through a shell as an agent runs it.

use std::fs::{self, File};
use std::process::Command;

use serde_json::json;

use crate::checkpoints::make_repository;
use crate::measure::*;
use crate::support::sandbox::Sandbox;
use crate::support::*;

const ROUNDS: usize = 51;

pub fn rows() {
    for files in [2_000, 20_000] {
        let sandbox = Sandbox::new(by_turn(vec![done()]));
        let settings = sandbox.path("settings");
        let sandbox = sandbox.var("CLAUDE_CONFIG_DIR", settings.display());
        make_repository(&sandbox.work, files);
        sandbox.hx("record install --agent claude", 0);
        let hook = read_json(settings.join("settings.json"))["hooks"]["PostToolBatch"][0]["hooks"][0]["command"].take();
        let event = sandbox.path("event");
        fs::write(&event, json!({"session_id": "bench", "cwd": sandbox.work}).to_string()).unwrap();
        let in_shell = |line: &str| {
            let mut command = Command::new("sh");
            command.args(["-c", line]).current_dir(&sandbox.work).stdin(File::open(&event).unwrap());
            seconds(|| succeed(&mut command))
        };

        let (mut turn, mut random) = (0, fastrand::Rng::with_seed(1));
        let edit_and_record = &mut || {
            turn += 1;
            fs::write(sandbox.work.join(format!("edited{turn}.rs")), prose(&mut random, 4000)).unwrap();
            in_shell(hook.as_str().unwrap())
        };
        let times = medians(ROUNDS, [edit_and_record, &mut || in_shell("git status")]);
        assert_eq!(sandbox.json("record status", 0)["checkpoints"], ROUNDS);
        let measure = format!("The hook of `hx record` after a turn that wrote a file, {} files", thousands(files));
        ratio_row(&measure, "`git status`", times, "s", 2.0);
    }
}
