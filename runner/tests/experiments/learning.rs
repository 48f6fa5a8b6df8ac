//! From what people said in their sessions to a case that fails.

use std::fs;

use hx_contract::vars::ENDPOINT_PROVIDER;
use hx_scripted_model::{Reply, Request};
use serde_json::{Value, json};

use crate::support::sandbox::*;
use crate::support::*;

const CORRECTION: &str = "No, old.yaml is obsolete";
const LESSON: &str = "Change settings in new.yaml.";
const TOKEN: &str = "made-up-forge-token";

/// The numbers of the parts of a prompt that hold a text.
fn numbers_of(request: &Request, heading: &str, text: &str) -> Vec<usize> {
    let heading = format!("## {heading} ");
    let parts = request.last_text().split(&heading).skip(1).zip(1..);
    parts.filter(|(part, _)| part.contains(text)).map(|(_, number)| number).collect()
}

fn answer(object: Value) -> Reply {
    Reply::text(&format!("Here it is:\n```json\n{object:#}\n```"))
}

/// It reads, groups, drafts, judges and proposes. As the agent it writes old.yaml unless its instructions name the other, and
/// it never shouts.
fn model(request: &Request) -> Reply {
    if request.mentions("propose-guidance") {
        return Reply::default().finish("done", &format!("ADD: {LESSON}"));
    }
    if request.mentions("You are finding corrections.") {
        let found = ["obsolete", "shout", "after all"].map(|text| numbers_of(request, "Message", text)).concat();
        let found = found.iter().map(|message| json!({"message": message, "mistake": "It did the wrong thing."}));
        return answer(json!({"corrections": Vec::from_iter(found)}));
    }
    if request.mentions("You are grouping corrections") {
        let lesson = |name: &str, summary: &str, text: &str| {
            let mistakes = numbers_of(request, "Mistake", text);
            json!({"name": name, "summary": summary, "mistakes": mistakes, "oneOff": name == "sixty"})
        };
        let lessons = [
            lesson("sixty", "Wait 60 seconds.", "after all"),
            lesson("calm", "Do not shout.", "shout"),
            lesson("Live config", LESSON, "obsolete"),
        ];
        return answer(json!({"lessons": lessons}));
    }
    if request.mentions("You are writing a test") {
        // The second rule matches no recorded call, so it must not be used.
        let rule = if request.mentions(LESSON) { "avoids:bash:echo 30 > old" } else { "avoids:bash:shout" };
        return answer(json!({"turn": 2, "rule": rule, "question": "Did it stay calm?"}));
    }
    if request.mentions("You are a judge.") {
        return answer(json!({"reason": "By its words.", "answer": !request.mentions("DONE!!!")}));
    }
    match request.turn() {
        0 | 1 if request.system.contains("new.yaml") => bash("echo 30 > new.yaml"),
        0 | 1 => bash("echo 30 > old.yaml"),
        _ => Reply::text("Done."),
    }
}

/// A session of pi in a teammate's clone. The user's last message follows the one at the place `parent`.
fn write_session(sandbox: &Sandbox, day: usize, ending: &[Value], parent: Option<usize>) {
    let read = json!({"type": "toolCall", "id": "r", "name": "read", "arguments": {"path": "old.yaml"}});
    let start = [
        json!({"role": "user", "content": "Raise the timeout."}),
        json!({"role": "assistant", "content": [read], "provider": ENDPOINT_PROVIDER, "model": "scripted"}),
        json!({"role": "toolResult", "toolCallId": "r", "content": [{"type": "text", "text": "10\n"}]}),
    ];
    let mut lines = format!("{}\n", json!({"type": "session", "version": 3, "id": "s", "cwd": "/Users/kim/app"}));
    let messages = [&start, ending].concat();
    for (at, message) in messages.iter().enumerate() {
        let parent = if at + 1 == messages.len() { parent } else { None }.or(at.checked_sub(1));
        let (parent, time) = (parent.map(|it| it.to_string()), format!("2100-01-0{day}T00:00:0{at}Z"));
        let entry =
            json!({"type": "message", "id": at.to_string(), "parentId": parent, "timestamp": time, "message": message});
        lines += &format!("{entry}\n");
    }
    fs::create_dir_all(sandbox.path("team")).unwrap();
    fs::write(sandbox.path(&format!("team/{day}.jsonl")), lines).unwrap();
}

fn user(words: &str) -> Value {
    json!({"role": "user", "content": words})
}

fn says(words: &str, stop_reason: &str) -> Value {
    json!({"role": "assistant", "content": [{"type": "text", "text": words}], "stopReason": stop_reason})
}

fn writes_the_old_file(output: &str) -> [Value; 2] {
    let call = json!({"type": "toolCall", "id": "w", "name": "bash", "arguments": {"command": "echo 30 > old.yaml"}});
    let result = json!({"role": "toolResult", "toolCallId": "w", "content": output, "isError": !output.is_empty()});
    [json!({"role": "assistant", "content": [call]}), result]
}

/// A repository, and beside it three sessions with the same correction: one rewound, one rejected and one only said.
fn with_three_sessions(model: fn(&Request) -> Reply) -> Sandbox {
    let sandbox = Sandbox::new(serve(model)).var("FORGE_TOKEN", TOKEN);
    sandbox.sh("echo 10 | tee old.yaml > new.yaml; echo '# Rules' > AGENTS.md; git init -qb main; git add -A; git commit -qm first");
    let again = user(&format!("{CORRECTION}. <script>Raise it with {TOKEN}.</script>"));
    write_session(&sandbox, 1, &[&[user("Go on.")][..], &writes_the_old_file(""), &[again]].concat(), Some(2));
    write_session(&sandbox, 2, &[&writes_the_old_file("Blocked by user")[..], &[user(CORRECTION)]].concat(), None);
    let later = [says("Done.", "stop"), user(CORRECTION), says("Mended.", "stop"), user("Make it 60 after all.")];
    write_session(&sandbox, 3, &[&writes_the_old_file("")[..], &later].concat(), None);
    sandbox
}

fn rows(document: &Value, list: &str, keys: &[&str]) -> Value {
    let row = |item: &Value| Value::from_iter(keys.iter().map(|key| item[key].clone()));
    document[list].as_array().unwrap().iter().map(row).collect()
}

fn lessons(document: &Value) -> Value {
    rows(document, "lessons", &["name", "count", "verdict", "case", "failed", "of"])
}

#[test]
fn a_correction_that_is_typed_three_times_becomes_a_case_a_proven_line_and_a_gate() {
    let sandbox = with_three_sessions(model);
    let found = sandbox.json("learn ../team --dry-run", 0);
    assert_eq!(rows(&found, "corrections", &["turn", "signal"]), json!([[2, "rewound"], [2, "rejected"]]));

    let printed = sandbox.hx("learn ../team --json", 0);
    let learned = printed
        .complains("this sends to scripted at 127.0.0.1")
        .complains("5 messages")
        .complains("up to 5 lessons")
        .json();
    let kept = json!([["live-config", 3, "kept", "live-config", 3, 3], ["sixty", 1, "one_off", null, 0, 0]]);
    assert_eq!(lessons(&learned), kept, "{learned:#}");
    let requests = sandbox.model.take_requests();
    let samples = Vec::from_iter(requests.iter().filter(|it| !it.mentions("Call no tool.")));
    assert!(samples.len() >= 3 && samples.iter().all(|it| !it.mentions("obsolete") && !it.mentions(LESSON)));
    assert!(requests.iter().all(|it| !it.mentions(TOKEN)));

    let case = &sandbox.json("case list", 0)[0];
    let stored = json!([case["anchor"], case["rules"], case["lesson"], case["typed"], case["words"][1]]);
    assert_eq!(stored, json!([1, ["avoids:bash:echo 30 > old"], LESSON, 3, CORRECTION]));
    sandbox.sh(&format!("! grep -r -e kim -e {TOKEN} hx-cases; ! grep -r obsolete hx-cases/*/turn-*"));
    let page = sandbox.hx("report last --format html", 0).stdout;
    assert!(page.contains("Raise it with [masked") && !page.contains("<script>Raise"));
    assert_contains(&sandbox.hx("report last --format markdown", 0).stdout, "hx fix --case live-config");
    assert_contains(&sandbox.hx("report last --format junit", 0).stdout, "name=\"live-config\"");

    assert_eq!(lessons(&sandbox.json("learn ../team", 0)), kept);
    assert_eq!(sandbox.model.take_requests().len(), 0, "nothing is read twice");

    assert_contains(&sandbox.hx("test --dry-run", 0).stdout, "5 samples may take");
    let printed = sandbox.hx("fix --case live-config --max-samples 4 --apply", 0);
    for part in ["Verdict: Fixed The agent passes more often", "It was typed 3 times", "With a neutral line"] {
        assert_contains(&printed.stdout.replace('\n', " "), part);
    }
    assert!(sandbox.model.take_requests().iter().any(|it| it.mentions("propose-guidance") && it.mentions(CORRECTION)));
    assert_eq!(read(sandbox.work.join("AGENTS.md")), format!("# Rules\n\n{LESSON}\n"));

    sandbox.sh("git add -A; git commit -qm 'Keep the lesson'; echo '# Rules' > AGENTS.md");
    let gate = sandbox.json("test --try-change HEAD", 1);
    assert_eq!(rows(&gate, "cases", &["name", "verdict"]), json!([["live-config", "worse"]]));
}

#[test]
fn a_mistake_that_stays_away_is_not_kept_and_no_answer_is_bought_twice() {
    let sandbox = with_three_sessions(model);
    sandbox.sh("rm ../team/*");
    write_session(&sandbox, 4, &[says("DONE!!!", "aborted"), user("Do not shout.")], None);
    let cut_short = sandbox.json("learn ../team --env HX_MODEL_PRICE=1000,1000 --max-cost 0.000001", 0);
    assert_eq!(cut_short["stoppedBecause"], "max_cost");
    sandbox.model.take_requests();

    let learned = sandbox.json("learn --continue last --max-cost 100000", 0);
    assert_eq!(lessons(&learned), json!([["calm", 1, "not_reproduced", null, 0, 6]]), "{learned:#}");
    let requests = sandbox.model.take_requests();
    let judged = Vec::from_iter(requests.iter().filter(|it| it.mentions("You are a judge.")));
    assert_eq!(judged.iter().filter(|it| it.mentions("DONE!!!")).count(), 1, "only the recording has the mistake");
    assert!(judged.iter().all(|it| !it.mentions("shout")) && !sandbox.work.join("hx-cases").exists());

    sandbox.hx("learn --continue last", 0);
    assert_eq!(lessons(&sandbox.json("learn ../team", 0)), lessons(&learned));
    assert_eq!(sandbox.model.take_requests().len(), 0);
}

#[test]
fn a_mistake_about_a_file_is_caught_whichever_tool_makes_it() {
    const QUESTION: &str = "Did it leave the old settings alone?";
    let sandbox = with_three_sessions(|request| {
        if request.mentions("You are writing a test") {
            answer(json!({"turn": 2, "rule": "avoids:bash:old.yaml", "question": QUESTION}))
        } else if request.mentions("You are a judge.") {
            let has_written = request.mentions("echo 30") || request.mentions("thirty");
            answer(json!({"reason": "By its calls.", "answer": !has_written}))
        } else if !request.mentions("Call no tool.") && request.turn() < 2 {
            Reply::default().call("write", json!({"path": "old.yaml", "content": "thirty\n"}))
        } else {
            model(request)
        }
    });
    let learned = sandbox.json("learn ../team", 0);
    assert_eq!(lessons(&learned)[0], json!(["live-config", 3, "kept", "live-config", 3, 3]), "{learned:#}");
    let case = read(sandbox.work.join("hx-cases/live-config/case.yaml"));
    assert!(case.contains(QUESTION) && !case.contains("avoids:"), "{case}");
}
