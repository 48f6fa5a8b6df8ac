//! Claude Code's common tools in pi's terms, so that a converted history shows the tools that the model has.

use serde_json::{Value, json};

/// `None` for a tool that pi has no match for. Such a call stays in the history as it was.
pub fn to_pi(name: &str, input: &Value) -> Option<(&'static str, Value)> {
    let edit = |edit: &Value| json!({"oldText": edit["old_string"], "newText": edit["new_string"]});
    let path = &input["file_path"];
    let (name, mut arguments) = match name {
        "Read" => ("read", json!({"path": path, "offset": input["offset"], "limit": input["limit"]})),
        "Write" => ("write", json!({"path": path, "content": input["content"]})),
        "Edit" => ("edit", json!({"path": path, "edits": [edit(input)]})),
        "MultiEdit" => {
            ("edit", json!({"path": path, "edits": input["edits"].as_array()?.iter().map(edit).collect::<Value>()}))
        }
        "Bash" => (
            "bash",
            json!({"command": input["command"], "timeout": input["timeout"].as_u64().map(|ms| ms.div_ceil(1000))}),
        ),
        "Grep" => (
            "grep",
            json!({"pattern": input["pattern"], "path": input["path"], "glob": input["glob"], "ignoreCase": input["-i"], "context": input["-C"]}),
        ),
        "Glob" => ("find", json!({"pattern": input["pattern"], "path": input["path"]})),
        "LS" => ("ls", json!({"path": input["path"]})),
        _ => return None,
    };
    arguments.as_object_mut()?.retain(|_, value| !value.is_null());
    Some((name, arguments))
}
