//! A script names its tools `bash` and `read`. Like a real model, this one calls the tools that it is offered.

use serde_json::{Value, json};

/// The longest that a command may take before its tool reports that it is still running.
const PATIENCE_MS: u64 = 30_000;

/// An input that is a string is free text, and not JSON.
pub(super) fn as_offered(offered: &[String], (name, input): &(String, Value)) -> (String, Value) {
    let offers = |tool: &str| offered.iter().any(|its| its == tool);
    let in_shell = |command: Value| ("exec_command", json!({"cmd": command, "yield_time_ms": PATIENCE_MS}));
    let (name, input) = match name.as_str() {
        name if offers(name) => return (name.to_owned(), input.clone()),
        "bash" if offers("Bash") => ("Bash", input.clone()),
        "read" if offers("Read") => ("Read", json!({"file_path": input["path"]})),
        "bash" if offers("exec") || offers("exec_command") => in_shell(input["command"].clone()),
        "read" if offers("exec") || offers("exec_command") => {
            in_shell(format!("cat {}", input["path"].as_str().unwrap_or_default()).into())
        }
        name => (name, input.clone()),
    };
    if offers("exec") && !offers(name) {
        // Such a model calls its tools from JavaScript.
        let script = format!("const result = await tools.{name}({input});\ntext(result.output ?? result);");
        return ("exec".into(), script.into());
    }
    (name.into(), input)
}
