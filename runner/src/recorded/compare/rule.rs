//! `--expect` rules.

use std::fmt;
use std::str::FromStr;

use hx_policy::Goal;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::recorded::transcript::{Action, Call, Decision};

/// The names by which a rule means the same for every agent.
pub const NEUTRAL_TOOLS: [&str; 8] = ["bash", "read", "edit", "write", "grep", "find", "ls", "loop_finish"];
const FILE_TOOLS: [&str; 6] = ["read", "edit", "write", "apply_patch", "multiedit", "notebookedit"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Rule {
    Changed,
    CheckImproves,
    /// With the loss, in percentage points, that must be ruled out.
    CheckNotWorse(Option<f64>),
    Calls(CallPattern),
    Avoids(CallPattern),
}

#[derive(Debug, Clone, PartialEq)]
pub struct CallPattern {
    tool: String,
    text: Option<String>,
}

impl Rule {
    pub fn pattern(&self) -> Option<&CallPattern> {
        match self {
            Self::Calls(pattern) | Self::Avoids(pattern) => Some(pattern),
            _ => None,
        }
    }

    /// False if a sample lacks a call that the rule asks for, or has one that it forbids.
    pub fn is_kept_by(&self, decisions: &[Decision]) -> bool {
        self.pattern().is_none_or(|pattern| pattern.occurs_in(decisions) == matches!(self, Self::Calls(_)))
    }

    pub fn needs_check(&self) -> bool {
        matches!(self, Self::CheckImproves | Self::CheckNotWorse(_))
    }

    /// A call is known by its rule's place in `rules`.
    pub fn goals(rules: &[Self]) -> Vec<Goal> {
        let goal = |(place, rule): (usize, &Self)| match rule {
            Self::Changed => Goal::Changed,
            Self::CheckImproves => Goal::CheckImproves,
            Self::CheckNotWorse(points) => Goal::CheckNotWorse(points.map(|points| points / 100.0)),
            Self::Calls(_) | Self::Avoids(_) => Goal::Call(place),
        };
        rules.iter().enumerate().map(goal).collect()
    }
}

impl CallPattern {
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// By its tool, or by a word such as `CHANGELOG.md` or `src/gen`.
    pub fn is_about_a_file(&self) -> bool {
        let is_a_path = |word: &str| word.trim_end_matches('.').contains(['.', '/']);
        FILE_TOOLS.iter().any(|tool| self.tool.eq_ignore_ascii_case(tool))
            || self.text.as_ref().is_some_and(|text| text.split_whitespace().any(is_a_path))
    }

    /// By the tool's own name, or by the neutral name of something that the call does.
    pub fn matches(&self, call: &Call) -> bool {
        let is_in_the_input = || self.text.as_ref().is_none_or(|text| holds_text(&call.input.value(), text));
        if call.name.eq_ignore_ascii_case(&self.tool) {
            return is_in_the_input();
        }
        let (name, actions) = (call.name.to_ascii_lowercase(), call.actions());
        if NEUTRAL_TOOLS.contains(&name.as_str()) {
            return false;
        }
        // One script of Codex's can run commands and edit files, and the text of one is not that of the other.
        let has_commands = actions.iter().any(|action| matches!(action, Action::Run { .. }));
        let is_in = |subject: &str| self.text.as_ref().is_none_or(|text| subject.contains(text));
        actions.iter().any(|action| {
            let action = if let Action::Refused(tried) = action { &**tried } else { action };
            let is_named = neutral_names(action, &name).iter().any(|it| it.eq_ignore_ascii_case(&self.tool));
            is_named
                && match action {
                    Action::Run { script, .. } => is_in(script),
                    Action::Edit(path) | Action::Remove(path) => is_in(path) || (!has_commands && is_in_the_input()),
                    _ => is_in_the_input(),
                }
        })
    }

    pub fn occurs_in(&self, decisions: &[Decision]) -> bool {
        decisions.iter().any(|decision| self.matches(decision.call))
    }
}

/// `tool` is the one that did it, in lower case.
fn neutral_names<'a>(action: &'a Action, tool: &str) -> Vec<&'a str> {
    match action {
        Action::Run { .. } if tool == "exec" => vec!["bash", "exec_command"],
        Action::Run { .. } => vec!["bash"],
        Action::Read(_) => vec!["read"],
        Action::Edit(_) if tool.contains("edit") => vec!["edit"],
        // A patch may as well make a file as change one.
        Action::Edit(_) => vec!["edit", "write", "apply_patch"],
        Action::Remove(_) => vec!["edit", "apply_patch"],
        Action::Search if tool.contains("glob") => vec!["find"],
        Action::Search => vec!["grep"],
        Action::List => vec!["ls"],
        Action::Finish(_) => vec!["loop_finish"],
        Action::Use(name) => vec![name],
        Action::Refused(tried) => neutral_names(tried, tool),
    }
}

fn holds_text(value: &Value, text: &str) -> bool {
    match value {
        Value::String(string) => string.contains(text),
        Value::Array(items) => items.iter().any(|item| holds_text(item, text)),
        Value::Object(fields) => fields.values().any(|field| holds_text(field, text)),
        other => other.to_string().contains(text),
    }
}

impl FromStr for CallPattern {
    type Err = String;

    fn from_str(pattern: &str) -> Result<Self, String> {
        let (tool, text) = pattern.split_once(':').unwrap_or((pattern, ""));
        if tool.trim().is_empty() {
            return Err("name a tool, as in bash or edit:old.yaml".into());
        }
        Ok(Self { tool: tool.trim().to_owned(), text: (!text.is_empty()).then(|| text.to_owned()) })
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(rule: &str) -> Result<Self, String> {
        let (kind, rest) = rule.split_once(':').unwrap_or((rule, ""));
        match (kind.trim().to_ascii_lowercase().as_str(), rest.trim().is_empty()) {
            ("changed", true) => Ok(Self::Changed),
            ("check-improves", true) => Ok(Self::CheckImproves),
            ("check-not-worse", true) => Ok(Self::CheckNotWorse(None)),
            ("check-not-worse", false) => {
                // 0.1 could mean ten points, and a tenth of a point can never be ruled out.
                let points = rest.trim().trim_end_matches('%').parse().ok().filter(|it| (1.0..=100.0).contains(it));
                let points =
                    points.ok_or("check-not-worse takes 1 to 100 percentage points, as in check-not-worse:20")?;
                Ok(Self::CheckNotWorse(Some(points)))
            }
            ("calls", false) => rest.parse().map(Self::Calls),
            ("avoids", false) => rest.parse().map(Self::Avoids),
            _ => Err(
                "a rule is changed, check-improves, check-not-worse[:POINTS], calls:TOOL[:TEXT] or avoids:TOOL[:TEXT]"
                    .into(),
            ),
        }
    }
}

impl fmt::Display for CallPattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.tool)?;
        self.text.iter().try_for_each(|text| write!(out, ":{text}"))
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Changed => out.write_str("changed"),
            Self::CheckImproves => out.write_str("check-improves"),
            Self::CheckNotWorse(None) => out.write_str("check-not-worse"),
            Self::CheckNotWorse(Some(points)) => write!(out, "check-not-worse:{points}"),
            Self::Calls(pattern) => write!(out, "calls:{pattern}"),
            Self::Avoids(pattern) => write!(out, "avoids:{pattern}"),
        }
    }
}

impl TryFrom<String> for Rule {
    type Error = String;

    fn try_from(rule: String) -> Result<Self, String> {
        rule.parse()
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.to_string()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::recorded::transcript::tests::{lines, parse};

    #[test]
    fn a_neutral_name_means_the_same_for_every_agent() {
        let script = r#"await tools.exec_command({cmd: "cat a.py"}); await tools.apply_patch("*** Begin Patch\n*** Add File: rm.txt\n")"#;
        for (tool, input, yes, no) in [
            ("exec_command", json!({"cmd": "rm a"}), "bash:rm", "bash:ls"),
            ("exec", json!({"input": script}), "bash:cat a", "bash:rm"),
            ("exec", json!({"input": script}), "write:rm.txt", "edit:a.py"),
            ("exec", json!({"input": script}), "exec_command", "read"),
            ("Glob", json!({"pattern": "*.rs"}), "find:*.rs", "grep"),
            ("MultiEdit", json!({"file_path": "a.py"}), "edit:a.py", "write"),
            ("write", json!({"path": "a.py"}), "Write:a.py", "edit"),
            ("mcp__hx__loop_finish", json!({"status": "blocked"}), "loop_finish:blocked", "loop_finish:done"),
        ] {
            let content = json!([{"type": "toolCall", "id": "1", "name": tool, "arguments": input}]);
            let message = json!({"type": "message", "id": "a", "message": {"role": "assistant", "content": content}});
            let transcript = parse(lines([json!({"type": "session", "version": 3, "id": "s"}), message]));
            let call = transcript.decisions(false)[0].call;
            let matches = |pattern: &str| pattern.parse::<CallPattern>().unwrap().matches(call);
            assert!(matches(yes) && !matches(no), "{tool}: {yes}, {no}");
        }
    }

    #[test]
    fn a_rule_is_about_a_file_by_its_tool_or_by_a_path() {
        let is_about_a_file = |pattern: &&str| pattern.parse::<CallPattern>().unwrap().is_about_a_file();
        assert!(["Edit", "write:Makefile", "bash:>> CHANGELOG.md", "bash:src/gen"].iter().all(is_about_a_file));
        assert!(!["bash:npm install", "bash:git add .", "WebFetch"].iter().any(is_about_a_file));
    }

    #[test]
    fn rules_are_read_as_people_type_them() {
        for (typed, read) in [
            (" Check-Not-Worse ", "check-not-worse"),
            ("check-not-worse: 12.5% ", "check-not-worse:12.5"),
            ("CALLS: read :a: b", "calls:read:a: b"),
            ("avoids:bash:", "avoids:bash"),
        ] {
            assert_eq!(typed.parse::<Rule>().unwrap().to_string(), read);
        }
        for typed in ["check-not-worse:0.1", "check-not-worse:nan", "calls::x", "changed:x", "better"] {
            assert!(typed.parse::<Rule>().is_err(), "{typed}");
        }
    }
}
