use std::io::Write;
use std::path::Path;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::dialect::{assert_every_cut_pairs_up, outline};
use super::read::Reader;
use super::*;
use crate::error::Result;
use crate::recorded::compare::{Diff, Matching};

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

pub fn try_parse(bytes: impl AsRef<[u8]>) -> Result<Transcript> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    Reader::read(file, Path::new("sample")).map(Reader::finish)
}

pub fn parse(bytes: impl AsRef<[u8]>) -> Transcript {
    try_parse(bytes).unwrap()
}

/// Each call as `id@turn`, with `!` after a failure and `?` after one that has no result.
pub fn calls(transcript: &Transcript, all: bool) -> String {
    let mark =
        |call: &Call| [("error", "!"), ("none", "?")].iter().find(|it| it.0 == call.outcome()).map_or("", |it| it.1);
    Vec::from_iter(transcript.decisions(all).iter().map(|it| format!("{}@{}{}", it.call.id, it.turn, mark(it.call))))
        .join(" ")
}

pub fn lines(records: impl IntoIterator<Item = Value>) -> String {
    records.into_iter().map(|record| format!("{record}\n")).collect()
}

pub fn with(mut record: Value, key: &str, value: impl Into<Value>) -> Value {
    record[key] = value.into();
    record
}

/// Parallel calls that fork the tree, a rewind, a subagent, and a compaction with a missing parent after it.
fn claude() -> String {
    let record = |kind, id: &str, parent: &str, message| json!({"type": kind, "uuid": id, "parentUuid": Some(parent).filter(|it| !it.is_empty()), "message": message});
    let user = |id, parent, text: &str| record("user", id, parent, json!({"content": text}));
    let call = |id, parent, message: &str, call: &str| {
        record(
            "assistant",
            id,
            parent,
            json!({"id": message, "content": [{"type": "tool_use", "id": call, "name": "Read", "input": {"file_path": call}}]}),
        )
    };
    let result = |id, parent, call: &str| {
        record("user", id, parent, json!({"content": [{"type": "tool_result", "tool_use_id": call, "content": "ok"}]}))
    };
    lines([
        user("u1", "", "task"),
        call("a1", "u1", "m1", "one"),
        call("a2", "a1", "m1", "two"),
        result("r2", "a2", "two"),
        result("r1", "a1", "one"),
        user("u2", "r1", "rewound"),
        call("a3", "u2", "m2", "lost"),
        with(call("s1", "", "m3", "sub"), "isSidechain", true),
        user("u3", "p1", "again"),
        json!({"type": "progress", "uuid": "p1", "parentUuid": "r1"}),
        json!({"type": "system", "subtype": "compact_boundary", "uuid": "c1", "parentUuid": null, "logicalParentUuid": "u3"}),
        with(user("u4", "c1", "so far"), "isCompactSummary", true),
        call("a4", "missing", "m4", "three"),
    ])
}

fn pi_messages() -> Vec<Value> {
    let call = |id: &str, stop: &str| json!({"role": "assistant", "stopReason": stop, "content": [{"type": "toolCall", "id": id, "name": "read", "arguments": {"path": id}}]});
    let result = |id: &str, failed: bool| json!({"role": "toolResult", "toolCallId": id, "isError": failed, "content": [{"type": "text", "text": "x\u{2028}y"}]});
    let task = json!({"role": "user", "content": "task"});
    vec![
        task,
        call("never", "aborted"),
        call("one", "toolUse"),
        result("one", true),
        call("two", "toolUse"),
        result("two", false),
    ]
}

fn pi_session(has_ids: bool) -> String {
    let entries = pi_messages().into_iter().zip(1..).map(|(message, n)| match has_ids {
        true => json!({"type": "message", "id": format!("e{n}"), "parentId": (n > 1).then(|| format!("e{}", n - 1)), "message": message}),
        false => json!({"type": "message", "message": message}),
    });
    lines([json!({"type": "session", "id": "s", "cwd": "/repo"})].into_iter().chain(entries))
}

/// In the older shape, where each update repeats the whole message.
fn pi_events() -> impl Iterator<Item = Value> {
    pi_messages().into_iter().flat_map(|message| {
        ["message_start", "message_update", "message_end"].map(|kind| json!({"type": kind, "message": message}))
    })
}

fn samples() -> [(Format, String); 8] {
    let trace = pi_events().map(|event| json!({"ts": "", "kind": "pi", "piType": event["type"], "payload": event}));
    let atif = format!("{:#}", atif::export(&parse(pi_session(true)), "s"));
    [
        (Format::ClaudeCode, claude()),
        (Format::PiSession, pi_session(false)),
        (Format::PiSession, pi_session(true)),
        (Format::PiEvents, lines(pi_events())),
        (Format::HxTrace, lines(trace)),
        (Format::Atif, atif),
        (Format::Decisions, format!("{:#}", json!([{"id": "one", "name": "read", "input": {"path": "one"}}]))),
        (Format::Codex, dialect::codex_sample()),
    ]
}

#[test]
fn claude_code_is_joined_by_message_and_by_call() {
    let transcript = parse(claude());
    assert_eq!(calls(&transcript, false), "one@1 two@1 three@2?");
    assert_eq!(calls(&transcript, true), "one@1 two@1 lost@1? sub@1? three@2?");
    assert_eq!(outline(&transcript, 0), ["user: task"]);
    assert_eq!(outline(&transcript, 2)[..2], ["user: summaryso far", "assistant: read"]);
    assert_eq!(calls(&parse(claude() + &claude()), true), calls(&transcript, true));
}

#[test]
fn every_form_of_a_pi_run_reads_the_same() {
    for (format, text) in &samples()[1..6] {
        let transcript = parse(text);
        assert_eq!((transcript.format, calls(&transcript, false)), (*format, "one@1! two@2".into()));
        assert_eq!(transcript.decisions(true).len(), if *format == Format::Atif { 2 } else { 3 });
    }
}

#[test]
fn how_a_file_was_saved_makes_no_difference() {
    for (format, text) in samples() {
        let clean = parse(&text);
        for saved in [
            format!("\u{feff}{text}"),
            text.replace('\n', "\r\n"),
            format!("\n \n{}", text.replace('\n', " \n\n")),
            text.trim().into(),
        ] {
            let transcript = parse(saved);
            assert_eq!(
                (transcript.format, calls(&transcript, true), &transcript.warnings),
                (format, calls(&clean, true), &vec![])
            );
            assert_eq!(json!(transcript.decisions(true)[0].call), json!(clean.decisions(true)[0].call));
        }
    }
}

#[test]
fn an_atif_step_with_calls_is_the_agents_under_any_name() {
    let step =
        json!({"source": "Planner", "tool_calls": [{"tool_call_id": "a", "function_name": "read", "arguments": {}}]});
    assert_eq!(calls(&parse(json!({"schema_version": "ATIF-v1.5", "steps": [step]}).to_string()), false), "a@1?");
}

#[test]
fn claude_code_keeps_queued_prompts_and_calls_that_reuse_an_id() {
    let response = |id, path| json!({"type": "assistant", "message": {"id": id, "content": [{"type": "tool_use", "id": "call_0", "name": "Read", "input": {"file_path": path}}]}});
    let queued = json!({"type": "attachment", "attachment": {"type": "queued_command", "prompt": "not that", "commandMode": "prompt"}});
    let transcript = parse(lines([response("m1", "a"), queued, response("m2", "b"), response("m2", "b")]));
    assert_eq!(calls(&transcript, false), "call_0@1? call_0@2?");
    assert!(outline(&transcript, 2).contains(&"user: not that".to_owned()));
    assert_every_cut_pairs_up(&transcript);
}

#[test]
fn a_torn_record_costs_only_itself() {
    let session = pi_session(true);
    let mut all: Vec<String> = session.lines().map(|line| format!("{line}\n")).collect();
    all[3].insert_str(0, r#"{"type":"message","id":"torn","message":{"role":"assi"#);
    let transcript = parse(all.concat());
    assert_eq!(
        (calls(&transcript, false), transcript.warnings),
        ("one@1! two@2".into(), vec!["line 4: skipped a broken record".into()])
    );
}

#[test]
fn a_file_in_no_format_names_the_formats() {
    for (bytes, cause) in [
        (&b" \n"[..], "empty"),
        (b"\x7fELF\0\0\0\0", "binary"),
        (b"{\"a\":1}\nhello", "no format"),
        (b"\xff\xfe{\0", "UTF-16"),
        (b"\xef\xbb\xbf[\n1,\n]", "at line 3"),
    ] {
        let error = try_parse(bytes).unwrap_err();
        assert!(error.message.contains(cause) && error.hint.unwrap().contains("Claude Code"), "{cause}");
    }
}

#[test]
fn a_file_of_another_agent_is_refused_by_name() {
    let call = json!([{"type": "tool_use", "id": "c", "name": "Read", "input": {}}]);
    for (cause, records) in [
        ("Copilot", vec![json!({"type": "session.start", "id": "1", "parentId": null, "data": {}})]),
        ("OpenCode", vec![json!({"type": "step-start", "snapshot": "0"})]),
        ("Qwen", vec![json!({"type": "user", "uuid": "1", "sessionId": "s", "message": {"parts": [{"text": "a"}]}})]),
        ("Gemini", vec![json!({"sessionId": "s", "projectHash": "0", "messages": []})]),
        ("Droid", vec![json!({"type": "message", "id": "1", "message": {"role": "assistant", "content": call}})]),
        (
            "Cursor",
            vec![json!({"type": "user", "message": {"content": "a"}}), json!({"type": "tool_call", "tool_call": {}})],
        ),
        ("codex exec --json", vec![json!({"type": "thread.started", "thread_id": "1"})]),
        ("holds no message", vec![json!({"type": "step", "sessionId": "s", "tool": "ls"})]),
    ] {
        let error = try_parse(lines(records)).unwrap_err();
        assert!(error.message.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn parallel_calls_that_share_an_id_each_get_their_own_result() {
    let call = |path: &str| json!({"type": "toolCall", "id": "", "name": "read", "arguments": {"path": path}});
    let mut events =
        vec![json!({"type": "message_end", "message": {"role": "assistant", "content": [call("a"), call("b")]}})];
    for text in ["A", "B"] {
        events.push(json!({"type": "tool_execution_end", "toolCallId": "", "result": {"content": text}}));
        events
            .push(json!({"type": "message_end", "message": {"role": "toolResult", "toolCallId": "", "content": text}}));
    }
    assert_eq!(outline(&parse(lines(events)), 1)[2..], ["toolResult: A", "toolResult: B"]);
}

#[test]
fn anchors_are_turns_or_ids() {
    let transcript = parse(claude());
    let turn = |text| {
        transcript.anchor(text).map(|anchor| (anchor.turn, anchor.note.is_some())).map_err(|error| error.message)
    };
    assert_eq!(
        [" TURN:2", "u1", "a1", "thr"].map(turn),
        [Ok((2, false)), Ok((0, false)), Ok((1, true)), Ok((2, true))]
    );
    for (text, cause) in [
        ("turn:3", "past the end"),
        ("turn:x", "not a turn or a message id"),
        ("a3", "main line"),
        ("u", "u1 (turn:0), u2"),
        ("zz", "no message"),
    ] {
        assert!(turn(text).unwrap_err().contains(cause), "{text}");
    }
}

/// These are public files under their own licences, and are not part of this repository.
#[test]
#[ignore = "needs HX_TEST_TRANSCRIPTS, a folder with an INDEX.tsv of files and their numbers of calls"]
fn real_transcripts_are_read_whole_and_cut_at_every_turn() {
    let dir = std::path::PathBuf::from(std::env::var("HX_TEST_TRANSCRIPTS").unwrap());
    check_real_transcripts(&dir);
    check_real_transcripts(&dir.with_file_name("codex-transcripts"));
}

fn check_real_transcripts(dir: &Path) {
    let index = std::fs::read_to_string(dir.join("INDEX.tsv")).unwrap();
    assert!(index.lines().count() > 1);
    for row in index.lines().skip(1).map(|row| Vec::from_iter(row.split('\t'))) {
        let source =
            Source::find(&crate::machine::store::Home::from_env().unwrap(), dir.join(row[0]).to_str().unwrap())
                .unwrap();
        let transcript = source.read_with_subagents().unwrap();
        let decisions = transcript.decisions(true);
        assert_eq!(decisions.len().to_string(), row[1], "{}", row[0]);
        assert!(
            Diff::new(&decisions, &source.read_with_subagents().unwrap().decisions(true), Matching::Aligned)
                .changed
                .is_empty()
        );
        assert_every_cut_pairs_up(&transcript);
        if !transcript.entries.is_empty() && !row[0].contains("composite") {
            (0..=transcript.last_turn()).step_by(7).for_each(|turn| _ = native_cut(&transcript, turn));
        }
    }
}

/// The agent's own session at `turn`. Read again, it must hold the same calls with the same outcomes, and no more.
pub fn native_cut(transcript: &Transcript, turn: u64) -> String {
    let mut cut = Vec::new();
    transcript.format.dialect().unwrap().write_cut(transcript, turn, &mut cut).unwrap();
    let summary = |transcript: &Transcript, turn: u64| {
        let decisions = transcript.decisions(false).into_iter().filter(|it| it.turn <= turn);
        Vec::from_iter(decisions.map(|it| (it.turn, it.call.key, it.call.outcome())))
    };
    let again = parse(&cut);
    assert_eq!((again.last_turn(), summary(&again, u64::MAX)), (turn, summary(transcript, turn)));
    String::from_utf8(cut).unwrap()
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn no_mutation_breaks_a_reader(sample in 0..8_usize, edits in prop::collection::vec(any::<(prop::sample::Index, prop::sample::Index, u8)>(), 1..6)) {
        let mut bytes = samples()[sample].1.clone().into_bytes();
        for (at, from, byte) in edits {
            let (at, from) = (at.index(bytes.len()), from.index(bytes.len()));
            match byte % 5 {
                0 => bytes[at] = byte,
                1 => bytes[at] = bytes[from],
                2 => drop(bytes.drain(at.min(from)..at.max(from))),
                3 => drop(bytes.splice(at..at, bytes[from..].to_vec())),
                _ => drop(bytes.splice(at..at, *br#"\ud800"#)),
            }
        }
        if let Ok(transcript) = try_parse(bytes) {

            assert_every_cut_pairs_up(&transcript);
            prop_assert_eq!(parse(atif::export(&transcript, "s").to_string()).decisions(false).len(), transcript.decisions(false).len());
        }
    }
}
