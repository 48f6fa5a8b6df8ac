//! What a newcomer does first, with the installed hx that `run.sh` names.

#[path = "../support/mod.rs"]
mod support;

use std::path::Path;

use serde_json::json;
use support::sandbox::*;
use support::scripts::{GUIDANCE, PATCH, follow_guidance};
use support::*;

const PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

fn in_an_empty_home() -> Sandbox {
    let sandbox = Sandbox::new(serve(follow_guidance));
    let home = sandbox.path("empty");
    std::fs::create_dir(&home).unwrap();
    let url = sandbox.model.base_url(hx_scripted_model::Protocol::OpenAi);
    sandbox.environment("default", json!({"model": "scripted", "network": "host", "env": {"HX_MODEL_BASE_URL": url}}));
    let config = std::env::var("HX_TEST_CONFIG").expect("run.sh runs this");
    std::fs::write(sandbox.home.join("config.yaml"), config).unwrap();
    // Rootless Podman keeps its images in the real home.
    let data = std::env::var("XDG_DATA_HOME").unwrap_or_else(|_| std::env::var("HOME").unwrap() + "/.local/share");
    sandbox.var("HOME", home.display()).var("PATH", PATH).var("XDG_DATA_HOME", data)
}

#[test]
fn init_and_a_replay_work_in_an_empty_home_with_no_rust() {
    assert!(!PATH.split(':').any(|folder| Path::new(folder).join("cargo").exists()), "take cargo out of {PATH}");
    let sandbox = in_an_empty_home();
    sandbox
        .sh("printf 'test:\\n\\t! grep -s 30 old.yaml\\n' > Makefile; git init -q; git add -A; git commit -qm first");
    let init = sandbox.json("init", 0);
    assert_eq!(json!([init["verify"], init["verified"]["passed"]]), json!(["make test", true]));
    sandbox.sh("git add -A; git commit -qm hx");

    sandbox.json("agent run --prompt '/loop --max 2 Raise the timeout.'", 1);
    let replay = sandbox.json(&format!("replay last {PATCH} --samples 4"), 0);
    let found = json!([replay["check"]["verdict"], replay["check"]["control"], replay["fidelity"]["exact"]]);
    assert_eq!(found, json!(["better", 0, true]), "{replay:#}");
    assert!(sandbox.model.take_requests().iter().any(|request| request.mentions(GUIDANCE)));
    sandbox.assert_clean();
}
