//! How fast `hx learn --dry-run` goes through a year of sessions.

use std::fs::{self, File};
use std::io::Write;

use serde_json::json;

use crate::measure::*;
use crate::sessions::write_session;
use crate::support::sandbox::Sandbox;
use crate::support::*;

const SESSIONS: usize = 3000;
/// With its call and its result, a turn is then 10 kB.
const RESULT_BYTES: usize = 9000;
/// Public sessions have a mean of 1.2 MB. The user stopped the agent in a third of them, and those are longer.
const TURNS_IF_STOPPED: usize = 200;
const TURNS_OTHERWISE: usize = 85;

pub fn rows() {
    let sandbox = Sandbox::new(by_turn(vec![done()]));
    let read = |turn: usize| ("Read", json!({"file_path": format!("/app/{turn}.rs")}));
    let [stopped, other] = ["stopped", "other"].map(|name| sandbox.path(name));
    write_session(&stopped, TURNS_IF_STOPPED, RESULT_BYTES, read);
    write_session(&other, TURNS_OTHERWISE, RESULT_BYTES, read);
    let stop = json!({"type": "user", "message": {"content": "[Request interrupted by user]"}});
    writeln!(File::options().append(true).open(&stopped).unwrap(), "{stop}").unwrap();
    // With the same times, hx would take the links for one session that was resumed, and list its correction once.
    sandbox.sh(r#"sed -i 's/,"timestamp":"[^"]*"//' ../stopped"#);
    // Links keep it all in the page cache.
    for number in 0..SESSIONS {
        let session = if number % 3 == 0 { &stopped } else { &other };
        fs::hard_link(session, sandbox.work.join(format!("{number}.jsonl"))).unwrap();
    }
    let command = "learn . --dry-run";
    assert_eq!(sandbox.json(command, 0)["corrections"].as_array().unwrap().len(), SESSIONS / 3);
    let bytes = |path| fs::metadata(path).unwrap().len() as usize;
    let size = thousands((bytes(&stopped) + 2 * bytes(&other)) * (SESSIONS / 3) / 1_000_000);
    let [time] = medians(3, [&mut || seconds(|| sandbox.hx(command, 0))]);
    plain_row(&format!("`hx learn --dry-run` on {} sessions of {size} MB", thousands(SESSIONS)), time, "s", Some(5.0));
    plain_row("Its memory", peak_megabytes(&sandbox, command), "MB", Some(100.0));
}
