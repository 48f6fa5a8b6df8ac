//! Weighs two groups of samples and says, in one word and one sentence, what can be concluded.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::stats::{self, ALPHA, Members, Share};
use super::{Arms, Rule, Sample};

/// Beyond this many, the behaviours that nearly all or nearly no samples share are not tested.
const MAX_TESTED: usize = 1000;
const MAX_LISTED: usize = 200;
/// An arm may lose one sample in this many.
const LOSS_TOLERANCE: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Changed,
    NotDetected,
    TooFewRuns,
    Invalid,
}

impl Verdict {
    pub fn words(self) -> &'static str {
        match self {
            Self::Changed => "Changed",
            Self::NotDetected => "No change detected",
            Self::TooFewRuns => "Too few runs",
            Self::Invalid => "Invalid",
        }
    }
}

/// How many samples of each arm showed something.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rates {
    pub control: usize,
    pub patched: usize,
    /// 95%, for the patched rate minus the control's.
    pub interval: [f64; 2],
    pub control_interval: [f64; 2],
    pub patched_interval: [f64; 2],
    #[serde(skip)]
    pub shares: Arms<Share>,
}

impl Rates {
    fn new(shares: Arms<Share>) -> Self {
        let Arms { control, patched } = shares;
        let rounded = |interval: [f64; 2]| interval.map(|end| (end * 1e4).round() / 1e4);
        Self {
            control: control.yes,
            patched: patched.yes,
            interval: rounded(stats::difference_interval(control, patched)),
            control_interval: rounded(control.interval()),
            patched_interval: rounded(patched.interval()),
            shares,
        }
    }

    fn among(valid: &Arms<Vec<&Sample>>, shows: impl Fn(&Sample) -> bool) -> Self {
        Self::new(valid.map(|arm| Share { yes: arm.iter().filter(|sample| shows(sample)).count(), of: arm.len() }))
    }

    pub fn shift(&self) -> f64 {
        self.shares.patched.rate() - self.shares.control.rate()
    }

    fn p_value(&self) -> f64 {
        stats::fisher(self.shares.control, self.shares.patched)
    }
}

impl std::fmt::Display for Rates {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Arms { control, patched } = self.shares;
        write!(out, "{}/{} → {}/{}", control.yes, control.of, patched.yes, patched.of)
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Behaviour {
    pub name: String,
    #[serde(flatten)]
    pub rates: Rates,
    pub p_adjusted: f64,
}

impl Behaviour {
    /// False if every sample showed it.
    pub fn varies(&self) -> bool {
        let Arms { control, patched } = self.rates.shares;
        control.yes + patched.yes < control.of + patched.of
    }

    pub fn is_significant(&self) -> bool {
        self.p_adjusted <= ALPHA
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckOutcome {
    /// `better`, `worse` or `not_detected`.
    pub verdict: &'static str,
    #[serde(flatten)]
    pub rates: Rates,
    pub p_value: f64,
}

impl CheckOutcome {
    pub fn sentence(&self) -> String {
        let finding = match self.verdict {
            "not_detected" => "not shown to be better or worse",
            direction => direction,
        };
        format!(
            "Samples that passed the check: {} (p = {}). The patched arm is {finding}.",
            self.rates,
            p_text(self.p_value)
        )
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Expectation {
    pub rule: String,
    pub held: bool,
    #[serde(flatten)]
    pub rates: Option<Rates>,
    pub p_value: Option<f64>,
    pub detail: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub verdict: Verdict,
    pub p_value: f64,
    pub summary: String,
    pub valid_samples: Arms<usize>,
    pub behaviours: Vec<Behaviour>,
    pub check: Option<CheckOutcome>,
    pub expectations: Vec<Expectation>,
}

impl Comparison {
    /// `flaw` is a reason, known to the caller, why the arms cannot be compared.
    pub fn new(samples: &Arms<Vec<Sample>>, rules: &[Rule], flaw: Option<String>) -> Self {
        let valid = samples.map(|arm| arm.iter().filter(|sample| sample.valid).collect::<Vec<_>>());
        let counts = valid.map(Vec::len);
        let mut behaviours = test_behaviours(&valid);
        let p_value = behaviours.first().map_or(1.0, |behaviour| behaviour.p_adjusted);
        let (verdict, summary) = match too_many_lost(samples).or_else(|| unequal_conditions(&valid)).or(flaw) {
            Some(why) => (Verdict::Invalid, format!("{why}. Nothing can be concluded.")),
            None if !stats::can_reach_alpha(counts.control, counts.patched) => (Verdict::TooFewRuns, too_few(counts)),
            None if p_value <= ALPHA => (Verdict::Changed, changed(&behaviours[0])),
            None => (Verdict::NotDetected, not_detected(&behaviours, &valid)),
        };
        behaviours.truncate(MAX_LISTED);
        let check = check_outcome(&valid, verdict);
        let mut comparison =
            Self { verdict, p_value, summary, valid_samples: counts, behaviours, check, expectations: Vec::new() };
        comparison.expectations = rules.iter().map(|rule| comparison.judge(rule, &valid)).collect();
        comparison
    }

    pub fn exit_code(&self) -> u8 {
        match self.verdict {
            Verdict::Invalid => 10,
            _ => self.expectations.iter().any(|expectation| !expectation.held).into(),
        }
    }

    fn judge(&self, rule: &Rule, valid: &Arms<Vec<&Sample>>) -> Expectation {
        let name = rule.clone().into();
        let unmeasured = |held, p_value, detail: &str| Expectation {
            rule: rule.clone().into(),
            held,
            rates: None,
            p_value,
            detail: detail.into(),
        };
        let (rates, direction) = match (rule, &self.check) {
            (Rule::Changed, _) => {
                return unmeasured(self.verdict == Verdict::Changed, Some(self.p_value), self.verdict.words());
            }
            (Rule::CheckImproves, None) => return unmeasured(false, None, "no sample ran a check"),
            (Rule::CheckImproves, Some(check)) => (check.rates.clone(), 1.0),
            (Rule::Calls(pattern) | Rule::Avoids(pattern), _) => {
                let occurs = |sample: &Sample| pattern.occurs_in(&sample.decisions());
                (Rates::among(valid, occurs), if matches!(rule, Rule::Calls(_)) { 1.0 } else { -1.0 })
            }
        };
        let p_value = rates.p_value();
        let held = self.verdict != Verdict::Invalid && rates.shift() * direction > 0.0 && p_value <= ALPHA;
        let detail = format!("{rates}, p = {}", p_text(p_value));
        Expectation { rule: name, held, rates: Some(rates), p_value: Some(p_value), detail }
    }
}

pub fn p_text(p: f64) -> String {
    if p < 0.01 { format!("{:.4}", p.max(0.0001)) } else { format!("{p:.3}") }
}

/// Strongest first. Which behaviours are tested depends on the pooled samples alone, never on their arms.
fn test_behaviours(valid: &Arms<Vec<&Sample>>) -> Vec<Behaviour> {
    let Arms { control, patched } = valid.map(Vec::len);
    let total = control + patched;
    let mut shown_by = BTreeMap::<&str, Members>::new();
    for (index, sample) in valid.control.iter().chain(&valid.patched).enumerate() {
        for name in &sample.behaviours {
            shown_by.entry(name).or_insert_with(|| Members::none_of(total)).add(index);
        }
    }
    let mut tested: Vec<(&str, Members)> = shown_by.into_iter().collect();
    tested.sort_by_cached_key(|(_, members)| (2 * members.count()).abs_diff(total));
    tested.truncate(MAX_TESTED);

    let p_values =
        stats::adjusted_p_values(&tested.iter().map(|(_, members)| members).collect::<Vec<_>>(), control, patched);
    let controls = Members::of(total, 0..control);
    let describe = |((name, members), p_adjusted): (&(&str, Members), f64)| {
        let in_control = members.shared_with(&controls);
        let (control, patched) =
            (Share { yes: in_control, of: control }, Share { yes: members.count() - in_control, of: patched });
        Behaviour { name: (*name).to_owned(), rates: Rates::new(Arms { control, patched }), p_adjusted }
    };
    let mut behaviours: Vec<Behaviour> = tested.iter().zip(p_values).map(describe).collect();
    behaviours.sort_by(|a, b| {
        let by_size = b.rates.shift().abs().total_cmp(&a.rates.shift().abs());
        a.p_adjusted.total_cmp(&b.p_adjusted).then(by_size).then_with(|| a.name.cmp(&b.name))
    });
    behaviours
}

fn too_many_lost(samples: &Arms<Vec<Sample>>) -> Option<String> {
    samples.named().into_iter().find_map(|(arm, samples)| {
        let lost: Vec<&String> = samples.iter().filter_map(|sample| sample.lost.as_ref()).collect();
        (lost.len() * LOSS_TOLERANCE > samples.len())
            .then(|| format!("The {arm} arm lost {} of {} samples ({})", lost.len(), samples.len(), lost[0]))
    })
}

fn unequal_conditions(valid: &Arms<Vec<&Sample>>) -> Option<String> {
    let all = || valid.control.iter().chain(&valid.patched);
    // Whole runs may differ in anything, since that can be the very question.
    let forks_differ = |part: fn(&Sample) -> Option<String>| {
        BTreeSet::from_iter(all().filter(|it| it.request_hash.is_some()).filter_map(|it| part(it))).len() > 1
    };
    let flaws = [
        (forks_differ(|it| it.request_hash.clone()), "The samples' first requests differ by more than the patch"),
        (forks_differ(|it| it.tree.clone()), "The samples started in different workspaces"),
        (forks_differ(Sample::image), "The samples ran in different images"),
        (forks_differ(|it| Some(it.failed_skills.join(","))), "The samples had different skills installed"),
        (BTreeSet::from_iter(all().map(|it| it.check.is_some())).len() > 1, "Only some of the samples ran a check"),
    ];
    flaws.into_iter().find(|(holds, _)| *holds).map(|(_, why)| why.to_owned())
}

fn too_few(counts: Arms<usize>) -> String {
    let needed = (1..).find(|count| stats::can_reach_alpha(*count, *count)).unwrap_or_default();
    format!(
        "With {} control and {} patched samples, even a perfect split could be chance. \
         At least {needed} per arm are needed, and 10 find most large changes.",
        counts.control, counts.patched
    )
}

fn changed(strongest: &Behaviour) -> String {
    let Behaviour { name, rates, p_adjusted } = strongest;
    format!(
        "The arms differ by more than chance (p = {}). The clearest difference is \"{name}\": {rates}.",
        p_text(*p_adjusted)
    )
}

fn not_detected(behaviours: &[Behaviour], valid: &Arms<Vec<&Sample>>) -> String {
    let never_seen = Rates::among(valid, |_| false);
    let ends =
        behaviours.iter().map(|behaviour| &behaviour.rates).chain([&never_seen]).flat_map(|rates| rates.interval);
    let points = (100.0 * ends.map(f64::abs).fold(0.0, f64::max)).ceil();
    format!(
        "The arms differ no more than chance can explain. A behaviour could still have moved by up to \
         {points} percentage points; more samples would narrow that."
    )
}

fn check_outcome(valid: &Arms<Vec<&Sample>>, overall: Verdict) -> Option<CheckOutcome> {
    valid.control.iter().chain(&valid.patched).find_map(|sample| sample.check)?;
    let rates = Rates::among(valid, |sample| sample.check == Some(true));
    let p_value = rates.p_value();
    let verdict = match rates.shift() > 0.0 {
        _ if p_value > ALPHA || overall == Verdict::Invalid => "not_detected",
        true => "better",
        false => "worse",
    };
    Some(CheckOutcome { verdict, rates, p_value })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One letter a sample: `y` and `n` for a behaviour and a passing check, `-` for lost, `?` for another start,
    /// and `u` for no check.
    fn compare(control: &str, patched: &str) -> Comparison {
        let sample = |letter| Sample {
            valid: letter != '-',
            lost: (letter == '-').then(|| "provider_error".into()),
            check: (letter != 'u').then_some(letter == 'y'),
            request_hash: Some((letter == '?').to_string()),
            behaviours: (letter == 'y').then(|| "read x".to_owned()).into_iter().collect(),
            ..Sample::default()
        };
        let samples = Arms { control, patched }.map(|arm| arm.chars().map(sample).collect());
        Comparison::new(&samples, &[Rule::Changed, Rule::CheckImproves], None)
    }

    #[test]
    fn each_verdict_and_its_exit_code() {
        for (control, patched, verdict, code, words) in [
            ("nnnnn", "yyyyy", Verdict::Changed, 0, "\"read x\": 0/5 → 5/5"),
            ("yyyyy", "nnnnn", Verdict::Changed, 1, "5/5 → 0/5"),
            ("nnnnn", "yyyy-", Verdict::Changed, 0, "0/5 → 4/4"),
            ("ynnnn", "yyyyn", Verdict::NotDetected, 1, "up to 84 percentage points"),
            ("nnnnn", "nnnnn", Verdict::NotDetected, 1, "up to 44 percentage points"),
            ("nnn", "yyy", Verdict::TooFewRuns, 1, "At least 4 per arm"),
            ("nnnnnnn", "yyyyy--", Verdict::Invalid, 10, "patched arm lost 2 of 7"),
            ("nnnn?", "yyyyy", Verdict::Invalid, 10, "more than the patch"),
            ("uuuuu", "yyyyy", Verdict::Invalid, 10, "Only some of the samples ran a check"),
            ("", "", Verdict::TooFewRuns, 1, "With 0 control"),
        ] {
            let comparison = compare(control, patched);
            assert_eq!((comparison.verdict, comparison.exit_code()), (verdict, code), "{control} v {patched}");
            assert!(comparison.summary.contains(words), "{}", comparison.summary);
        }
    }
}
