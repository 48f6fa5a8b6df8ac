//! The session that a fork of pi opens: the cut one, with the patch after it.

use std::fs;
use std::io::Write;

use hx_contract::fork::ADDED_ENTRY_KEY;
use hx_contract::json::Object;
use hx_contract::patch::Role;
use hx_contract::pi_usage;
use hx_contract::{files, vars};
use serde_json::{Value, json};

use crate::setup::{ForkInputs, Inputs};
use crate::{Stop, output};

/// pi rewrites the session that it opens, so it gets a copy.
pub fn write(fork: &ForkInputs, inputs: &Inputs) -> Result<(), Stop> {
    let cut = fork.read(files::SESSION)?;
    let cut = String::from_utf8_lossy(&cut);
    let (header, entries) = cut.trim_end().split_once('\n').unwrap_or((&cut, ""));
    let mut header: serde_json::Map<String, Value> = serde_json::from_str(header)
        .map_err(|_| Stop::bad_input(format!("{}: {} is no pi session; fork again", vars::FORK_DIR, files::SESSION)))?;
    header.insert("cwd".into(), json!(inputs.start_dir()));
    let mut parent = entries.rsplit('\n').next().and_then(Object::parse).and_then(|last| last.string("id"));

    let write = |file: &mut fs::File| {
        writeln!(file, "{}\n{entries}", Value::from(header))?;
        for (role, text) in &fork.added {
            let id = uuid::Uuid::new_v4().simple().to_string()[..12].to_owned();
            let mut entry = added_entry(*role, text);
            entry["parentId"] = json!(parent.replace(id.clone()));
            entry["id"] = json!(id);
            file.write_all(format!("{entry}\n").as_bytes())?;
        }
        Ok(())
    };
    output::replace(&inputs.output.join(files::SESSION), write).map_err(Stop::while_doing("write the session"))
}

fn added_entry(role: Role, text: &str) -> Value {
    let mut entry = match role {
        Role::User => json!({"type": "custom_message", "customType": "hx-note", "content": text, "display": true}),
        Role::Assistant => {
            json!({"type": "message", "message": {
                "role": "assistant", "content": [{"type": "text", "text": text}], "stopReason": "stop",
                "api": "hx", "provider": "hx", "model": "hx", "timestamp": jiff::Timestamp::now().as_millisecond(),
                "usage": pi_usage::none(),
            }})
        }
    };
    entry["timestamp"] = json!(output::now());
    entry[ADDED_ENTRY_KEY] = json!(true);
    entry
}
