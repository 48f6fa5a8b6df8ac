//! Three sessions of pi in the example repository. In each, the user stops the same mistake.

use std::fs;
use std::path::Path;

use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::model::{DEPOSIT, DISCOUNT, LARGE_MODEL, PRICES, TIP, Task};

const CORRECTIONS: [(Task, &str); 3] = [
    (DISCOUNT, "Don't edit CHANGELOG.md, the release script writes it."),
    (TIP, "No, CHANGELOG.md is generated."),
    (DEPOSIT, "Again: leave CHANGELOG.md alone."),
];

pub fn write(folder: &Path, repository: &Path) {
    fs::create_dir_all(folder).unwrap();
    let prices = fs::read_to_string(repository.join(PRICES)).unwrap();
    for ((task, correction), days_ago) in CORRECTIONS.iter().zip([3_i64, 2, 1]) {
        let start = Timestamp::now() - (24 * days_ago).hours();
        let id = uuid::Uuid::new_v4().to_string();
        let header =
            json!({"type": "session", "version": 3, "id": id, "timestamp": start.to_string(), "cwd": repository});
        let messages = [
            json!({"role": "user", "content": task.prompt}),
            call("read", "read", json!({"path": PRICES})),
            json!({"role": "toolResult", "toolCallId": "read", "toolName": "read", "content": [{"type": "text", "text": prices}]}),
            call("write", "bash", json!({"command": task.command_with_a_change_log()})),
            json!({"role": "toolResult", "toolCallId": "write", "toolName": "bash", "content": "Blocked by user", "isError": true}),
            json!({"role": "user", "content": correction}),
        ];
        let mut lines = format!("{header}\n");
        for (message, number) in messages.iter().zip(0_i64..) {
            let parent = if number == 0 { None } else { Some((number - 1).to_string()) };
            let time = (start + number.seconds()).to_string();
            let entry = json!({"type": "message", "id": number.to_string(), "parentId": parent, "timestamp": time, "message": message});
            lines += &format!("{entry}\n");
        }
        fs::write(folder.join(format!("{days_ago}_{id}.jsonl")), lines).unwrap();
    }
}

fn call(id: &str, tool: &str, arguments: Value) -> Value {
    json!({
        "role": "assistant", "provider": "anthropic", "model": LARGE_MODEL, "stopReason": "toolUse",
        "content": [{"type": "toolCall", "id": id, "name": tool, "arguments": arguments}],
    })
}
