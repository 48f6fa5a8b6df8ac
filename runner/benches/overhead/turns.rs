//! Rows on a long run, and on how much of its overhead is pi's own.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::json;

use crate::containers::{Bench, PROMPT};
use crate::measure::*;
use crate::support::sandbox::backend;

const EMPTY_EXTENSION: &str = "export default () => {};";
/// The hooks that the bridge needs in every turn. pi does more work for each hook that has a handler.
const IDLE_EXTENSION: &str = r#"export default (pi) => {
    for (const hook of ["before_provider_request", "message_end", "tool_call", "tool_result", "turn_end"]) pi.on(hook, () => {});
};"#;
const TARGET: f64 = 1.05;

/// Seconds from the start of a run.
struct Times {
    last_request: f64,
    exit: f64,
}

fn timed<T>(bench: &Bench, turns: usize, run: impl FnOnce() -> T) -> Times {
    let started = Instant::now();
    let exit = seconds(run);
    let requests = bench.0.model.take_requests();
    assert_eq!(requests.len(), turns);
    Times { last_request: (requests[turns - 1].arrived - started).as_secs_f64(), exit }
}

fn with_hx(bench: &Bench, turns: usize) -> Times {
    timed(bench, turns, || bench.entrypoint("-e HX_CHECKPOINTS=off -e HX_MAX_ROUNDS=0"))
}

/// pi without hx, in the mode that hx needs. Its events are read and dropped.
fn pi_over_rpc(bench: &Bench, extension: &str) {
    fs::write(bench.0.path("out/extension.mjs"), extension).unwrap();
    let line =
        bench.run_line(&format!("--interactive {} --mode rpc --extension /output/extension.mjs", bench.pi_flags()));
    let mut command = Command::new(backend());
    let mut pi =
        command.args(shlex::split(&line).unwrap()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    writeln!(pi.stdin.as_mut().unwrap(), "{}", json!({"type": "prompt", "message": PROMPT})).unwrap();
    let mut events = BufReader::new(pi.stdout.take().unwrap()).lines();
    assert!(events.any(|event| event.unwrap().contains(r#""type":"agent_settled""#)));
    // This closes its input, at which pi exits.
    assert!(pi.wait().unwrap().success());
}

pub fn rows() {
    fifty();
    five_hundred();
}

fn fifty() {
    const TURNS: usize = 50;
    let bench = Bench::with_turns(TURNS);
    let [hx, bare, empty, idle] = in_turn(
        15,
        [
            &mut || with_hx(&bench, TURNS),
            &mut || timed(&bench, TURNS, || bench.bare_pi()),
            &mut || timed(&bench, TURNS, || pi_over_rpc(&bench, EMPTY_EXTENSION)),
            &mut || timed(&bench, TURNS, || pi_over_rpc(&bench, IDLE_EXTENSION)),
        ],
    );
    let exits = |runs: &Vec<Times>| Vec::from_iter(runs.iter().map(|run| run.exit));
    let last_requests = |runs: &Vec<Times>| Vec::from_iter(runs.iter().map(|run| run.last_request));
    close_row("A 50-turn run, checkpoints off", "bare `pi`", [&hx, &bare].map(exits), TARGET);
    close_row("The same, up to its last request", "bare `pi`", [&hx, &bare].map(last_requests), TARGET);
    close_row(
        "50 turns of pi alone, in RPC mode with an empty extension",
        "bare `pi`",
        [&empty, &bare].map(exits),
        None,
    );
    close_row("The same, with hooks that do nothing", "bare `pi`", [&idle, &bare].map(exits), None);
    close_row("What is left for hx in the 50-turn run", "pi with those hooks", [&hx, &idle].map(exits), None);
}

fn five_hundred() {
    const TURNS: usize = 500;
    let bench = Bench::with_turns(TURNS);
    let runs = in_turn(3, [&mut || with_hx(&bench, TURNS), &mut || timed(&bench, TURNS, || bench.bare_pi())]);
    let medians = |part: fn(&Times) -> f64| runs.each_ref().map(|side| median(side.iter().map(part).collect()));
    ratio_row("A 500-turn run, checkpoints off", "bare `pi`", medians(|run| run.exit), "s", TARGET);
    ratio_row("The same, up to its last request", "bare `pi`", medians(|run| run.last_request), "s", TARGET);
}
