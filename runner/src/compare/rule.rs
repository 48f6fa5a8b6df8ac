//! `--expect` rules.

use std::fmt;
use std::str::FromStr;

use hx_policy::Goal;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::transcript::{Call, Decision};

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
    pub fn matches(&self, call: &Call) -> bool {
        call.name.eq_ignore_ascii_case(&self.tool)
            && self.text.as_ref().is_none_or(|text| holds_text(&call.input.value(), text))
    }

    pub fn occurs_in(&self, decisions: &[Decision]) -> bool {
        decisions.iter().any(|decision| self.matches(decision.call))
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
    use super::*;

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
