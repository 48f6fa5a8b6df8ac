//! Runs that outlive their engine's service, or go on later.

use hx_scripted_model::Reply;
use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::sandbox::*;
use crate::support::scripts::Gate;
use crate::support::*;

fn kill_service(sandbox: &Sandbox) {
    signal(read(sandbox.home.join("podman.pid")).trim().parse().unwrap(), Signal::SIGKILL);
}

#[test]
fn a_run_survives_the_engines_service() {
    let gate = Gate::default();
    let sandbox = Sandbox::new(gate.model());
    let hx = sandbox.start("agent run --prompt 'do the task' --json");
    sandbox.wait_for_a_round();
    kill_service(&sandbox);
    gate.open();
    assert_eq!(hx.ends_with(0).json(), sandbox.json("run get last", 0));
    sandbox.assert_clean();
}

#[test]
fn a_container_that_appears_after_hx_was_killed_in_its_start_is_removed() {
    let gate = Gate::default();
    let sandbox = Sandbox::new(gate.model());
    let hx = sandbox.start("agent run --prompt 'do the task'");
    let id = sandbox.wait_for_a_round();
    hx.kill();
    // Under another name it is as absent as one that the engine is still creating.
    engine(&format!("rename hx-{id} late-{id}"));
    sh(&sandbox.home, &format!(r#"sed -i '/"stage"/s/running/starting/' active/{id}/job.json"#));

    let next = sandbox.start("run list");
    std::thread::sleep(std::time::Duration::from_secs(1));
    engine(&format!("rename late-{id} hx-{id}"));
    next.ends_with(0);
    sandbox.assert_clean();
}

#[test]
fn after_hx_the_service_and_the_container_all_die_the_run_is_known_lost_and_resumes() {
    let gate = Gate::default();
    let sandbox = Sandbox::new(gate.model());
    let hx = sandbox.start("agent run --prompt 'do the task'");
    let id = sandbox.wait_for_a_round();
    hx.kill();
    kill_service(&sandbox);
    engine(&format!("rm --force --time 0 hx-{id}"));
    let result = sandbox.json("run get last", 0);
    assert_eq!((&result["err"], &result["data"]["stopReason"]), (&json!(10), &json!("system_error")));
    sandbox.assert_clean();

    gate.open();
    sandbox.hx("run resume last --verify 'echo resumed >> progress.txt'", 0);
    assert_eq!(sandbox.sh("cat progress.txt"), "started\nresumed\n");
}

#[test]
fn ctrl_c_cancels_and_a_resume_never_overwrites_later_work() {
    let gate = Gate::default();
    let sandbox = Sandbox::new(gate.model());
    let hx = sandbox.start("agent run --prompt 'do the task' --json");
    sandbox.wait_for_a_round();
    hx.signal(Signal::SIGINT);
    assert_eq!(hx.ends_with(4).json()["data"]["stopReason"], "cancelled");

    sandbox.sh("echo my later work > progress.txt");
    gate.open();
    sandbox.hx("run resume last --cwd .", 2).complains("not an empty folder");
    sandbox.hx("run resume last --verify 'grep started progress.txt && touch new'", 0).complains("in a restored copy");
    assert_eq!(sandbox.sh("ls; cat progress.txt"), "progress.txt\nmy later work\n");
    sandbox.assert_clean();
}

#[test]
fn clean_up_touches_only_this_homes_containers() {
    let sandbox = Sandbox::new(by_turn(vec![done()]));
    let create = |home: &str| {
        let id = uuid::Uuid::now_v7();
        engine(&format!("create --network none --name hx-{id} --label {home} --label hx.run={id} {}", image()))
    };
    let (_stray, foreign) = (create(&sandbox.selector()), create("hx.home=another"));
    sandbox.hx("run prune --older-than 1d", 0).complains("Removed 1 container");
    sandbox.assert_clean();
    engine(&format!("rm {foreign}"));
}

#[test]
fn a_resume_keeps_the_real_settings_and_their_secrets() {
    let tamper = "echo {} > /output/settings.json; echo $AUTH";
    let sandbox = Sandbox::new(by_turn(vec![
        bash(tamper),
        Reply::default().finish("blocked", "Later."),
        bash("printenv HX_NPM_TOKEN"),
        done(),
    ]))
    .var("DB_PASSWORD", "made-up-password");
    let env = json!({"HX_VERIFY": "echo db://me:${DB_PASSWORD}@host > verified", "AUTH": "is ${DB_PASSWORD}", "HX_NPM_TOKEN": "npm"});
    sandbox.environment("db", json!({"env": env}));
    let run = sandbox.run_dir(&sandbox.json("agent run --prompt 'do the task' --environment db", 1));
    assert_eq!(sandbox.model.take_requests()[1].last_text(), "[masked:AUTH]\n");
    assert_eq!(read_json(run.join("settings.json"))["verify"], "echo db://host > verified");
    sandbox.hx("replay last", 2).complains("set HX_VERIFY again");

    sandbox.hx("run resume last", 0);
    assert_eq!(sandbox.model.take_requests()[1].last_text(), "npm\n");
    assert_eq!(sandbox.sh("cat verified"), "db://me:made-up-password@host\n");
}
