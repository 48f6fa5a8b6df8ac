//! Made-up Claude Code sessions, whose tool results are real source code.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::LazyLock;

use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::*;

/// What Claude Code repeats in every record.
const SESSION_FIELDS: &str = r#""isSidechain":false,"userType":"external","cwd":"/app","version":"2.1.12","gitBranch":"main","timestamp":"2026-01-01T00:00:00.000Z""#;
const DISTINCT_RESULTS: usize = 50;

/// The entrypoint's own code, indented with tabs. In JSON it has about as many escapes as code in public sessions.
static CODE: LazyLock<String> = LazyLock::new(|| {
    sh(&fixture("../../../entrypoint/src"), "find . -name '*.rs' | sort | xargs cat").replace("    ", "\t")
});

/// Numbered lines as the tool `Read` gives them, as a JSON string with at least this many bytes.
fn listing(random: &mut fastrand::Rng, bytes: usize) -> String {
    let start = CODE.ceil_char_boundary(random.usize(..CODE.len() / 2));
    let mut escaped = String::new();
    for (line, number) in CODE[start..].lines().zip(1..) {
        let quoted = json!(format!("{number:>6}→{line}\n")).to_string();
        escaped += &quoted[1..quoted.len() - 1];
        if escaped.len() >= bytes {
            break;
        }
    }
    format!("\"{escaped}\"")
}

/// Turn N makes `call(N)`.
pub fn write_session(
    path: &Path,
    turns: usize,
    result_bytes: usize,
    mut call: impl FnMut(usize) -> (&'static str, Value),
) {
    let mut random = fastrand::Rng::with_seed(1);
    let results = [(); DISTINCT_RESULTS].map(|()| listing(&mut random, result_bytes));
    let mut file = BufWriter::with_capacity(1 << 20, File::create(path).unwrap());
    let (session, mut number) = (Uuid::now_v7(), 0_u128);
    let mut write = |kind: &str, fields: &str| {
        let (uuid, parent) = (Uuid::from_u128(number), json!(number.checked_sub(1).map(Uuid::from_u128)));
        let message = format!(r#"{{"role":"{kind}",{fields}}}"#);
        writeln!(
            file,
            r#"{{"parentUuid":{parent},"sessionId":"{session}",{SESSION_FIELDS},"type":"{kind}","message":{message},"uuid":"{uuid}"}}"#
        )
        .unwrap();
        number += 1;
    };
    write("user", r#""content":"do the task""#);
    for turn in 0..turns {
        let ((name, input), id) = (call(turn), format!("toolu_{turn:024}"));
        let (tool_use, result) =
            (json!({"type": "tool_use", "id": id, "name": name, "input": input}), &results[turn % DISTINCT_RESULTS]);
        write("assistant", &format!(r#""id":"msg_{turn:024}","content":[{tool_use}]"#));
        write("user", &format!(r#""content":[{{"tool_use_id":"{id}","type":"tool_result","content":{result}}}]"#));
    }
    file.flush().unwrap();
}
