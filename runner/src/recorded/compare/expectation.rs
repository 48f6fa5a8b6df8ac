//! Whether each rule held. One that asks for a difference needs any arm to show it, and `check-not-worse` needs all.

use std::collections::BTreeMap;

use hx_policy::stats::{self, Arms};
use hx_policy::{Contrast, Direction};
use serde::Serialize;

use super::{Rates, Rule, p_text};
use crate::recorded::text;

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Expectation {
    pub rule: String,
    pub held: bool,
    #[serde(flatten)]
    pub rates: Option<Rates>,
    pub p_value: Option<f64>,
    pub detail: String,
    /// Of several arms, the one that these figures are from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub treatment: Option<String>,
    /// For `check-not-worse`: the largest loss, in percentage points, that is not ruled out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub possible_loss: Option<f64>,
}

/// What a rule is held against.
pub struct Candidate<'a> {
    /// `None` if it is the only one.
    pub name: Option<&'a String>,
    pub is_valid: bool,
    /// The p of any change at all, and the verdict in words.
    pub change: (f64, &'static str),
    pub check: Option<&'a Contrast>,
    /// By the place of their rule.
    pub calls: &'a BTreeMap<usize, Contrast>,
}

impl Expectation {
    pub fn all(rules: &[Rule], candidates: &[Candidate], is_complete: bool) -> Vec<Self> {
        let judge = |(place, rule): (usize, &Rule)| {
            let each = candidates.iter().map(|candidate| Self::new(rule, place, candidate));
            let mut deciding = Self::deciding(rule, each)?;
            if !is_complete {
                deciding.held = false;
                deciding.detail += "; the experiment is not finished, so the rule counts as failed";
            }
            Some(deciding)
        };
        rules.iter().enumerate().filter_map(judge).collect()
    }

    /// Of a rule's results on several candidates, the one that stands for all.
    pub fn deciding(rule: &Rule, each: impl Iterator<Item = Self>) -> Option<Self> {
        match rule {
            Rule::CheckNotWorse(_) => each.min_by(|a, b| a.held.cmp(&b.held).then(b.loss().total_cmp(&a.loss()))),
            _ => each.min_by(|a, b| b.held.cmp(&a.held).then(a.doubt().total_cmp(&b.doubt()))),
        }
    }

    pub fn exit_code(expectations: &[Self], is_valid: bool) -> u8 {
        if is_valid { expectations.iter().any(|expectation| !expectation.held).into() } else { 10 }
    }

    fn loss(&self) -> f64 {
        self.possible_loss.unwrap_or(100.0)
    }

    fn doubt(&self) -> f64 {
        self.p_value.unwrap_or(1.0)
    }

    pub fn unmeasured(rule: &Rule, held: bool, detail: &str) -> Self {
        let (rule, detail) = (rule.to_string(), detail.to_owned());
        Self { rule, held, rates: None, p_value: None, detail, treatment: None, possible_loss: None }
    }

    fn new(rule: &Rule, place: usize, candidate: &Candidate) -> Self {
        let mut expectation =
            Self { treatment: candidate.name.cloned(), ..Self::unmeasured(rule, false, "no sample was graded") };
        let contrast = if rule.pattern().is_some() { candidate.calls.get(&place) } else { candidate.check };
        if *rule == Rule::Changed {
            let (p_value, words) = candidate.change;
            (expectation.held, expectation.p_value) = (stats::is_significant(p_value), Some(p_value));
            expectation.detail = words.into();
        } else if let Some(contrast) = contrast {
            expectation.measure(rule, contrast);
        }
        expectation.held &= candidate.is_valid;
        if let Some(name) = candidate.name {
            expectation.detail = format!("{name}: {}", expectation.detail);
        }
        expectation
    }

    fn measure(&mut self, rule: &Rule, contrast: &Contrast) {
        (self.rates, self.p_value) = (Some(Rates::new(contrast.shares)), Some(contrast.p_value));
        let (Arms { control, patched }, p) = (contrast.shares, p_text(contrast.p_value));
        let did = if rule.pattern().is_some() { "made that call" } else { "passed" };
        let counts = format!("{control} {did} in the control and {patched} in the other arm");
        self.detail = format!("{counts} (p = {p})");
        self.held = match rule {
            Rule::CheckNotWorse(points) => contrast.is_not_worse(points.map(|points| points / 100.0)),
            Rule::Avoids(_) => contrast.shown == Some(Direction::Fewer),
            _ => contrast.shown == Some(Direction::More),
        };
        if let (Rule::CheckNotWorse(_), None) = (rule, contrast.shown) {
            let points = (100.0 * contrast.possible_loss).ceil();
            self.possible_loss = Some(points);
            if points > 0.0 {
                let points = text::count(points as usize, "percentage point");
                self.detail = format!("{counts}; the true pass rate could still be up to {points} lower");
            }
        } else if matches!(rule, Rule::CheckNotWorse(_)) && self.held {
            self.possible_loss = Some(0.0);
        }
    }
}
