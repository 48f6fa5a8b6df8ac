//! A comparison in words.

use hx_policy::stats::{self, ALPHA, Arms, Share};

use super::{Behaviour, CheckOutcome, Comparison, Finding, Judgement, Rates, Shift, Verdict};

pub fn p_text(p: f64) -> String {
    if p < 0.01 { format!("{:.4}", p.max(0.0001)) } else { format!("{p:.3}") }
}

pub(super) fn headline(finding: Finding) -> &'static str {
    match finding {
        Finding::Invalid => "Invalid",
        Finding::Better => "Better",
        Finding::Worse => "Worse",
        Finding::Different => "Different",
        Finding::Undecided => "Undecided",
        Finding::NotDetected => "No change detected",
        Finding::TooFewRuns => "Too few runs",
    }
}

impl Finding {
    pub fn words(self) -> &'static str {
        headline(self)
    }

    /// In a plain sentence. `what` names the treatment, such as "the note".
    pub fn answer(self, what: &str) -> String {
        match self {
            Self::Invalid => "The samples cannot be compared, so nothing can be concluded.".into(),
            Self::Better => format!("The agent passes more often with {what}."),
            Self::Worse => format!("The agent passes less often with {what}."),
            Self::Different => {
                format!("The agent behaves differently with {what}, but it is not shown to do better or worse.")
            }
            Self::Undecided => format!("It is not clear yet whether {what} makes a difference."),
            Self::NotDetected => format!("No effect of {what} was detected. That does not prove that there is none."),
            Self::TooFewRuns => format!("There are too few samples to tell whether {what} makes a difference."),
        }
    }
}

impl CheckOutcome {
    pub fn sentence(&self) -> String {
        let (Arms { control, patched }, p) = (self.rates.shares, p_text(self.p_value));
        let caution = if self.verdict == Shift::NotDetected { " That could be chance." } else { "" };
        format!("{control} samples passed in the control, and {patched} in the patched arm (p = {p}).{caution}")
    }
}

impl Judgement {
    /// For an experiment with several treatments and a check.
    pub fn sentence_on_the_best(&self) -> Option<String> {
        if self.comparisons.len() < 2 || self.comparisons[0].check.is_none() {
            return None;
        }
        let Some(best) = self.best else { return Some("No treatment is shown to beat the control.".into()) };
        let name = &self.comparisons[best].name;
        Some(if self.best_beats_the_others {
            format!("\"{name}\" is shown to beat the control and the other treatments.")
        } else {
            format!("\"{name}\" did best. It is shown to beat the control, but not the other treatments.")
        })
    }
}

pub(super) fn summary(comparison: &Comparison, flaw: Option<&str>) -> String {
    let Arms { control, patched } = comparison.valid_samples;
    match comparison.verdict {
        Verdict::Invalid => format!("{}. Nothing can be concluded.", flaw.unwrap_or_default()),
        Verdict::Changed => changed(comparison),
        Verdict::NotDetected => not_detected(comparison),
        Verdict::Undecided => format!(
            "With {control} control and {patched} patched samples, the answer is not clear. More samples are needed."
        ),
        Verdict::TooFewRuns => {
            let needed = (1..).find(|count| stats::can_reach(Arms { control: *count, patched: *count }, ALPHA));
            let advice = match needed.filter(|needed| control.min(patched) < *needed) {
                Some(needed) => format!("At least {needed} per arm are needed, and 10 find most large changes."),
                None => "Several treatments, or stopping early, need a few more.".into(),
            };
            format!(
                "With {control} control and {patched} patched samples, even the largest possible difference could be chance. {advice}"
            )
        }
    }
}

fn changed(comparison: &Comparison) -> String {
    let clearest = match (comparison.behaviours.first().filter(|it| it.is_significant()), &comparison.check) {
        (Some(Behaviour { name, rates, .. }), _) => format!("\"{name}\": {}", rates.shares),
        (None, check) => {
            format!("in how many passed: {}", check.as_ref().map(|it| it.rates.shares).unwrap_or_default())
        }
    };
    format!(
        "The arms differ by more than chance (p = {}). The clearest difference is {clearest}.",
        p_text(comparison.p_value)
    )
}

fn not_detected(comparison: &Comparison) -> String {
    let never_seen = Rates::new(comparison.valid_samples.map(|of| Share { yes: 0, of: *of }));
    let all = comparison.behaviours.iter().map(|behaviour| &behaviour.rates).chain([&never_seen]);
    let widest = all.flat_map(|rates| rates.interval).map(f64::abs).fold(0.0, f64::max);
    format!(
        "The arms differ no more than chance can explain. The rate of a behaviour could still have moved by up to {} \
         percentage points; more samples would narrow that.",
        (100.0 * widest).ceil()
    )
}
