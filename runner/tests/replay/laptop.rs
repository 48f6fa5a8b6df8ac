//! Sessions that the real agents had outside hx go on with those agents, and with the files of the anchor.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use hx_contract::agent::Agent;
use hx_scripted_model::{Reply, Request};
use serde_json::{Value, json};

use crate::support::agents::*;
use crate::support::sandbox::*;
use crate::support::scripts::GUIDANCE;
use crate::support::*;

const PROBE: &str = "echo PROBED; basename $PWD; cd $(git rev-parse --show-toplevel); grep -r . * | sort; \
    git log --all --format=%s; git status --porcelain --branch; echo END";
const UNSEEN: &str = "echo made > generated; git add generated; rm old; cd sub";

/// A user with a repository, and a model that plays a recording until a sample is offered `loop_finish`.
struct Laptop {
    sandbox: Sandbox,
    agent: Agent,
    app: PathBuf,
}

fn as_a_sample(request: &Request, probe: &str) -> Reply {
    if request.last_text().contains("PROBED") { Reply::text("Seen.") } else { bash(probe) }
}

impl Laptop {
    fn new(agent: Agent, recording: Vec<Reply>) -> Self {
        let sandbox = Sandbox::new(serve(move |request| match request.raw.contains("loop_finish") {
            true => as_a_sample(request, PROBE),
            false => recording.get(request.turn()).cloned().unwrap_or_else(|| Reply::text("Done.")),
        }));
        sandbox.use_agent(agent);
        let [user, app] = ["user", "app"].map(|name| sandbox.path(name));
        [&user, &app].into_iter().for_each(|dir| fs::create_dir(dir).unwrap());
        // The reflog counts in seconds, and a scripted session can fit in one. So the user's commits keep their distance.
        sh(
            &app,
            "git init -qb main; git config user.name test; git config user.email test@localhost
            echo one > a; echo old > old; git add -A; git commit -qm first; sleep 1",
        );
        // Podman's own files stay in the real home, so the agents' folders are named one by one.
        let sandbox = sandbox.var("CLAUDE_CONFIG_DIR", user.join(".claude").display());
        let sandbox = sandbox.var("CODEX_HOME", user.join(".codex").display());
        let sandbox = sandbox.var("PI_CODING_AGENT_DIR", user.join(".pi").display());
        sandbox.hx(&format!("record install --agent {agent}"), 0);
        Self { sandbox, agent, app }
    }

    /// Runs the agent's own program as a user would, with none of hx around it but the hook. Returns the session's id.
    fn work(&self, program: &str, args: &[&str]) -> String {
        let (root, hx) = (self.sandbox.path(""), self.sandbox.program.canonicalize().unwrap());
        let (provider, url) = (self.agent.provider().unwrap(), self.sandbox.model.base_url(protocol_of(self.agent)));
        let mut command = Command::new(backend());
        command.args(["run", "--rm", "--network", "host", "--workdir"]).arg(&self.app);
        command.args([root, hx].map(|path| format!("--volume={0}:{0}", path.display())));
        for (name, value) in [
            ("HOME", &*self.sandbox.path("user").to_string_lossy()),
            (provider.base_url_var, &url),
            (provider.key_var, MADE_UP_KEY),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("DISABLE_AUTOUPDATER", "1"),
            // Whatever else it tries to reach ends at the scripted model, which refuses it.
            ("HTTPS_PROXY", url.trim_end_matches("/v1")),
        ] {
            command.arg(format!("--env={name}={value}"));
        }
        command.args(["--entrypoint", program, &image_of(self.agent)]).args(args);
        succeed(command.stdin(Stdio::null()));
        self.sandbox.model.take_requests();
        sh(&self.app, "sleep 1; echo later > a; git commit -qam later");
        self.sandbox.json("sessions", 0)[0]["id"].as_str().unwrap().to_owned()
    }

    /// Where the files came from, the doubts, and what a sample saw.
    fn fork(&self, id: &str, turn: u64) -> (Value, String, String) {
        let before = fingerprint(&self.app);
        let line = format!("replay {id} --agent {} --anchor turn:{turn} --samples 1", self.agent);
        let fidelity = self.sandbox.json(&line, 0)["fidelity"].take();
        assert_eq!(fingerprint(&self.app), before);
        let requests = self.sandbox.model.take_requests();
        assert_eq!(requests[0].turn() as u64, turn);
        assert!(!requests[0].raw.contains("FUTURE"));
        let printed = requests.iter().find_map(|request| request.last_text().split_once("PROBED\n")).unwrap().1;
        (fidelity["files"].clone(), fidelity["doubts"].to_string(), printed.split("END").next().unwrap().into())
    }

    fn forks_through_the_hook_and_without_it(&self, id: &str, turn: u64, folder: &str) {
        let recorded = "a:two\ngenerated:made\nsub/new:new\nwork\nfirst\n## main\nA  generated\n D old\n?? sub/\n";
        assert_eq!(self.fork(id, turn), ("checkpoint".into(), "null".into(), format!("{folder}\n{recorded}")));

        self.sandbox.hx("record prune --older-than 0s", 0);
        let (files, doubts, seen) = self.fork(id, turn);
        let rebuilt = "a:two\nold:old\nsub/new:new\nwork\nfirst\n## main\n?? sub/\n";
        assert_eq!((files, seen), ("rebuilt".into(), format!("{folder}\n{rebuilt}")));
        assert_contains(&doubts, &format!("Turn {turn} ran `{UNSEEN}`"));
        assert_eq!(doubts.matches("Turn ").count(), 1, "{doubts}");
    }
}

#[test]
fn a_session_of_the_real_claude_code_forks_with_the_right_files() {
    let edit =
        |old, new| Reply::default().call("Edit", json!({"file_path": "a", "old_string": old, "new_string": new}));
    let laptop = Laptop::new(
        Agent::Claude,
        vec![
            Reply::default().read("a"),
            edit("one", "two").call("Write", json!({"file_path": "sub/new", "content": "new\n"})),
            bash("git commit -qam work"),
            bash(UNSEEN),
            bash("echo FUTURE > new"),
        ],
    );
    let allowed = ["--permission-mode", "dontAsk", "--allowedTools=Read,Edit,Write,Bash"];
    let id = laptop.work("/opt/hx/agents/claude/claude", &[&["--print", "Do the task."], &allowed[..]].concat());
    laptop.forks_through_the_hook_and_without_it(&id, 4, "sub");
}

#[test]
fn a_session_of_the_real_codex_forks_with_the_right_files() {
    let patch = "*** Begin Patch\n*** Update File: a\n@@\n-one\n+two\n*** Add File: sub/new\n+new\n*** End Patch";
    let recording = vec![
        Reply::default().call("apply_patch", patch.into()),
        bash("git commit -qam work"),
        bash(UNSEEN),
        bash("echo FUTURE > sub/new"),
    ];
    let laptop = Laptop::new(Agent::Codex, recording);
    let url = laptop.sandbox.model.base_url(protocol_of(Agent::Codex));
    let config = format!(
        "approval_policy = 'never'\nsandbox_mode = 'danger-full-access'\ncheck_for_update_on_startup = false\n\
        model_provider = 'own'\nanalytics.enabled = false\nfeatures.plugins = false\n\
        model_providers.own = {{ name = 'own', base_url = '{url}', env_key = 'OPENAI_API_KEY', wire_api = 'responses' }}\n"
    );
    fs::write(laptop.sandbox.path("user/.codex/config.toml"), config).unwrap();
    // This flag stands for the user's answer under /hooks.
    let id =
        laptop.work("/opt/hx/agents/codex/bin/codex", &["exec", "--dangerously-bypass-hook-trust", "Do the task."]);
    laptop.forks_through_the_hook_and_without_it(&id, 3, "app");
}

#[test]
#[ignore = "needs HX_TEST_TRANSCRIPTS, the folder of public transcripts"]
fn public_sessions_go_on_with_their_own_agents() {
    let dir = std::env::var("HX_TEST_TRANSCRIPTS").unwrap();
    for (agent, name, turn) in [
        (Agent::Claude, "claude/v1.0.108-inline-sidechains.jsonl", 5),
        (Agent::Claude, "claude/v2.0.42-parallel-queue.jsonl", 12),
        (Agent::Claude, "claude/v2.1.114-teams-main.jsonl", 12),
        (Agent::Codex, "../codex-transcripts/v0.118-long-session.jsonl", 12),
        (Agent::Codex, "../codex-transcripts/v0.147-permission-prompt.jsonl", 1),
    ] {
        let sandbox = Sandbox::new(serve(|request| as_a_sample(request, "echo PROBED; pwd")));
        sandbox.use_agent(agent);
        let session = Path::new(&dir).join(name).display().to_string();
        let line =
            format!("replay {session} --agent {agent} --anchor turn:{turn} --message '{GUIDANCE}' --cwd . --samples 1");
        let document = sandbox.json(&line, 0);
        assert_eq!(document["verdict"], "too_few_runs", "{name}: {}", document["summary"]);
        assert_eq!(
            read_json(sample_dirs(&document, "control")[0].join("result.json"))["data"]["agent"]["name"],
            agent.name()
        );

        let (patched, control): (Vec<_>, Vec<_>) =
            sandbox.model.take_requests().into_iter().partition(|request| request.mentions(GUIDANCE));
        assert_eq!((patched.len(), control.len()), (2, 2), "{name}");
        let decisions = sandbox.json(&format!("view {session}"), 0)["decisions"].take();
        let mut last_place = 0;
        for decision in decisions.as_array().unwrap() {
            let place = control[0].raw.find(decision["id"].as_str().unwrap());
            assert_eq!(place.is_some(), decision["turn"].as_u64() <= Some(turn), "{name}: {}", decision["id"]);
            assert!(place.is_none_or(|place| place > last_place), "{name}: {} is out of order", decision["id"]);
            last_place = place.unwrap_or(last_place);
        }
        let folder = control[1].last_text().lines().skip_while(|line| *line != "PROBED").nth(1).unwrap();
        // One of them was published without the start of its paths.
        let recorded = read(&session).replace(r#""cwd":"-experiments/worktrees""#, r#""cwd":"/workspace""#);
        assert!(recorded.contains(&format!(r#""cwd":"{folder}""#)), "{name}: {folder}");
    }
}
