//! `--expect` rules.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::transcript::Decision;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Rule {
    Changed,
    CheckImproves,
    Calls(CallPattern),
    Avoids(CallPattern),
}

#[derive(Debug, Clone, PartialEq)]
pub struct CallPattern {
    tool: String,
    text: Option<String>,
}

impl CallPattern {
    pub fn occurs_in(&self, decisions: &[Decision]) -> bool {
        let calls = decisions.iter().map(|decision| decision.call);
        let mut calls = calls.filter(|call| call.name.eq_ignore_ascii_case(&self.tool));
        calls.any(|call| self.text.as_ref().is_none_or(|text| holds_text(&call.input.value(), text)))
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

impl FromStr for Rule {
    type Err = String;

    fn from_str(rule: &str) -> Result<Self, String> {
        let mut parts = rule.splitn(3, ':');
        let kind = parts.next().unwrap_or_default().trim().to_ascii_lowercase();
        let tool = parts.next().map(str::trim).filter(|tool| !tool.is_empty());
        let text = parts.next().filter(|text| !text.is_empty()).map(str::to_owned);
        match (kind.as_str(), tool.map(|tool| CallPattern { tool: tool.to_owned(), text })) {
            ("changed", None) => Ok(Self::Changed),
            ("check-improves", None) => Ok(Self::CheckImproves),
            ("calls", Some(pattern)) => Ok(Self::Calls(pattern)),
            ("avoids", Some(pattern)) => Ok(Self::Avoids(pattern)),
            _ => Err("a rule is changed, check-improves, calls:TOOL[:TEXT] or avoids:TOOL[:TEXT]".into()),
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
        let (kind, CallPattern { tool, text }) = match rule {
            Rule::Changed => return "changed".into(),
            Rule::CheckImproves => return "check-improves".into(),
            Rule::Calls(pattern) => ("calls", pattern),
            Rule::Avoids(pattern) => ("avoids", pattern),
        };
        format!("{kind}:{tool}{}", text.map(|text| format!(":{text}")).unwrap_or_default())
    }
}
