//! Rows that start containers, against an instant model.

use std::fs;
use std::time::Instant;

use hx_contract::agent::Agent;
use hx_scripted_model::Protocol;
use serde_json::json;

use crate::measure::*;
use crate::support::sandbox::{Sandbox, engine};
use crate::support::scripts::{GUIDANCE, PATCH, follow_guidance};
use crate::support::*;

/// What the entrypoint makes of the task `task`.
pub const PROMPT: &str = "/skill:hxflow go task";

/// A small repository in `app`, and the two ways to work on it without the `hx` command.
pub struct Bench(pub Sandbox);

impl Bench {
    fn new(model: hx_scripted_model::Server) -> Self {
        let sandbox = Sandbox::new(model);
        let example = fixture("../../../examples/stale-config").display().to_string();
        sh(
            &sandbox.path(""),
            &format!("mkdir out; cp -r '{example}' app; cd app; git init -q; git add .; git commit -qm first"),
        );
        let url = sandbox.model.base_url(Protocol::OpenAi);
        let provider =
            json!({"baseUrl": url, "api": "openai-completions", "apiKey": "none", "models": [{"id": "scripted"}]});
        fs::write(sandbox.path("models.json"), json!({"providers": {"bench": provider}}).to_string()).unwrap();
        Self(sandbox)
    }

    /// Each turn runs a command, until the last. Bare pi has no `loop_finish`, and stops on a plain answer.
    pub fn with_turns(turns: usize) -> Self {
        Self::new(serve(move |request| match request.turn() + 1 {
            turn if turn < turns => bash(&format!("echo {turn} > counter; cat server.sh")),
            _ if request.raw.contains("End the run. Use status done") => done(),
            _ => hx_scripted_model::Reply::text("All done."),
        }))
    }

    pub fn run_line(&self, flags: &str) -> String {
        let root = self.0.path("").display().to_string();
        format!("run --rm --network host -v {root}/app:/workspace -v {root}/out:/output {flags}")
    }

    pub fn podman(&self, flags: &str) -> f64 {
        seconds(|| engine(&self.run_line(flags)))
    }

    pub fn entrypoint(&self, flags: &str) -> f64 {
        let url = self.0.model.base_url(Protocol::OpenAi);
        self.podman(&format!("-e REQUIREMENT=task -e HX_MODEL=scripted -e HX_MODEL_BASE_URL={url} {flags} {}", image()))
    }

    /// The flags that start pi by itself, in a new session.
    pub fn pi_flags(&self) -> String {
        let config = format!("-v {}:/root/.pi/agent/models.json", self.0.path("models.json").display());
        let args = "--offline --session /output/bare.jsonl --model bench/scripted --skill /opt/hx/skills";
        let _ = fs::remove_file(self.0.path("out/bare.jsonl"));
        format!("{config} --entrypoint pi {} {args}", image())
    }

    pub fn bare_pi(&self) -> f64 {
        self.podman(&format!("{} --print '{PROMPT}'", self.pi_flags()))
    }

    pub fn to_last_request(&self, start: impl FnOnce() -> f64) -> f64 {
        let started = Instant::now();
        start();
        (self.0.model.take_requests().last().unwrap().arrived - started).as_secs_f64()
    }

    /// Fails unless `work` made this many requests.
    fn counted(&self, requests: usize, work: f64) -> f64 {
        assert_eq!(self.0.model.take_requests().len(), requests);
        work
    }
}

pub fn start() {
    let bench = Bench::with_turns(1);
    let times = medians(
        21,
        [&mut || bench.to_last_request(|| bench.entrypoint("")), &mut || bench.to_last_request(|| bench.bare_pi())],
    );
    ratio_row("Container start to first request", "bare `pi`", times, "s", 1.15);
}

pub fn agent_run() {
    let bench = Bench::with_turns(2);
    let hx = || seconds(|| bench.0.record("--cwd ../app"));
    let cold = &mut || {
        let pid = fs::read_to_string(bench.0.home.join("podman.pid")).ok().and_then(|pid| pid.trim().parse().ok());
        pid.into_iter().for_each(|pid| sandbox::signal(pid, nix::sys::signal::SIGKILL));
        hx()
    };
    let [cold, warm, podman] = medians(15, [cold, &mut || hx(), &mut || bench.entrypoint("")]);
    ratio_row("`hx agent run`, 2 turns", "`podman run`", [warm, podman], "s", 1.15);
    ratio_row("The same, when hx must start Podman's service", "`podman run`", [cold, podman], "s", 1.15);
}

pub fn replay() {
    let bench = Bench::new(serve(follow_guidance));
    bench.0.record("--cwd ../app");
    bench.0.hx("fork last --anchor turn:1 --out ../fork", 0);
    let url = bench.0.model.base_url(Protocol::OpenAi);
    let script = format!(
        r#"rm -rf samples; mkdir samples; cd samples; mkdir $(seq 20)
        for n in $(seq 20); do
          echo -v $PWD/$n:/output $([ $((n % 2)) = 0 ] || echo --env HX_PATCH) {}
        done | HX_PATCH=$'role: user\n---\n{GUIDANCE}' xargs -P 8 -L 1 \
          podman run --rm --network host -e HX_MODEL_BASE_URL={url} -e HX_FORK_DIR=/fork -v $PWD/../fork:/fork:ro"#,
        image()
    );
    let ours =
        &mut || bench.counted(20, seconds(|| bench.0.hx(&format!("replay last {PATCH} --samples 10 --jobs 8"), 0)));
    let times = in_turn(11, [ours, &mut || bench.counted(20, seconds(|| sh(&bench.0.path(""), &script)))]);
    close_row("A 10 + 10 replay, `--jobs 8`", "`xargs -P 8`", times, 1.15);
}

pub fn requests() {
    let bench = Bench::with_turns(50);
    bench.0.record("--cwd ../app");
    let per_sample = [40, 0].map(|turn| {
        bench.0.hx(&format!("replay last --anchor turn:{turn} --samples 1"), 0);
        bench.0.model.take_requests().len() as f64 / 2.0
    });
    ratio_row("A sample from turn 40 of 50", "from the start", per_sample, "requests", 0.2);
}

/// Codex starts soonest, and hx holds the same of a sample whichever agent made it.
pub fn memory() {
    let sandbox = Sandbox::new(by_turn(vec![bash("echo 1 > a"), bash("cat a"), done()]));
    sandbox.use_agent(Agent::Codex);
    sandbox.record("");
    for samples in [40, 200 * scales().last().unwrap()] {
        let peak = peak_megabytes(&sandbox, &format!("replay last {PATCH} --samples {}", samples / 2));
        assert_eq!(sandbox.model.take_requests().len(), 2 * samples);
        plain_row(&format!("Memory of hx in a replay of {} samples", thousands(samples)), peak, "MB", Some(60.0));
    }
}

pub fn image_size() {
    let bytes: f64 = engine(&format!("image inspect --format '{{{{.Size}}}}' {}", image())).trim().parse().unwrap();
    plain_row("The image, unpacked", bytes / 1e6, "MB", None);
}
