//! Rows on cases: how small one is, and how fast many are listed and planned.

use std::fs;

use crate::measure::*;
use crate::support::sandbox::Sandbox;
use crate::support::*;

const CASES: usize = 1000;

pub fn rows() {
    let sandbox = Sandbox::new(by_turn(vec![bash("echo more >> data-1.bin; echo note > note.txt"), done()]));
    sandbox.sh("for n in $(seq 100); do head -c 1000000 /dev/urandom > data-$n.bin; done; echo '# Rules' > AGENTS.md");
    sandbox.sh("git init -q; git add -A; git commit -qm first");
    sandbox.hx("agent run --prompt task", 0);
    sandbox.hx("case add last --name first --anchor turn:1 --check true", 0);
    let size = megabytes(&sandbox.work.join("hx-cases"));
    plain_row("A case from a repository of 100 MB", size, "MB", Some(1.0));

    sandbox.sh(&format!("for n in $(seq 2 {CASES}); do cp -r hx-cases/first hx-cases/$n; done"));
    fs::write(sandbox.work.join("AGENTS.md"), "# Rules\nBe brief.\n").unwrap();
    assert_eq!(sandbox.json("test --try-change HEAD --dry-run", 0)["maxSamples"], 120 * CASES);
    for command in ["case list", "test --try-change HEAD --dry-run"] {
        let [time] = medians(5, [&mut || seconds(|| sandbox.hx(command, 0))]);
        plain_row(&format!("`hx {command}` on {} cases", thousands(CASES)), time, "s", Some(2.0));
    }
}
