//! Judges saved samples by a replay's rule, wherever they were drawn.

use std::collections::{BTreeSet, HashMap};

use hx_policy::replay::Replay;
use hx_policy::stats::Arms;
use hx_policy::{Design, Observations, Slot};
use serde::{Serialize, Serializer};

use super::document::Samples;
use crate::error::{Error, Result};
use crate::experiment::Experiment;
use crate::machine::store::Home;
use crate::recorded::compare::{self, Comparison, Expectation, Group, Judgement, Rule, Sample, Scoring};
use crate::recorded::transcript::Source;

pub struct Groups {
    pub groups: [Group; 2],
    pub judgement: Judgement,
}

impl Groups {
    /// With `max_samples`, the samples are taken in the order given until the answer is clear.
    pub fn judge(home: &Home, names: Arms<&[String]>, rules: &[Rule], max_samples: Option<usize>) -> Result<Self> {
        let mut seen = HashMap::new();
        let mut groups = [load(home, names.control, 0, &mut seen)?, load(home, names.patched, 1, &mut seen)?];
        let anchor = groups.iter().flat_map(|it| &it.samples).map(|sample| sample.anchor).max().unwrap_or(0);
        if groups.iter().flat_map(|it| &it.samples).any(|sample| sample.anchor < anchor) {
            tracing::info!("Comparing from turn:{anchor}, where some were forked.");
        }
        let longest = groups.iter().map(|group| group.samples.len()).max().unwrap_or(0);
        let has_check = groups.iter().flat_map(Group::valid).any(|sample| sample.check.is_some());
        let design = max_samples.map_or(Design::Fixed { samples: longest }, Design::sequential);
        let policy = Replay { design, anchor, treatments: 1, has_check, goals: Rule::goals(rules) };

        let mut observations = Observations::default();
        for (arm, group) in groups.iter_mut().enumerate() {
            let scoring = Scoring { has_check, must: &[], expect: rules };
            for sample in &mut group.samples {
                group.observations.push(sample.observe_after(anchor, scoring));
                sample.put_transcript_away();
            }
            // A fixed design may have arms of different sizes.
            let blocks = if max_samples.is_some() { group.samples.len() } else { longest };
            for block in 0..blocks {
                observations
                    .settle(Slot { cell: policy.cell(arm), block }, group.observations.get(block).cloned().flatten());
            }
        }
        let flaw = compare::flaw_between(&groups[0], &groups[1]).or_else(|| lacks_a_treatment(&groups));
        let judgement =
            Judgement::new(&policy.judge(&observations), &[("patched", flaw)], rules, max_samples.is_some());
        Ok(Self { groups, judgement })
    }
}

/// `seen` has the name under which each run was first given.
fn load(home: &Home, names: &[String], arm: usize, seen: &mut HashMap<String, String>) -> Result<Group> {
    let mut group = Group { name: ["control", "patched"][arm].into(), ..Group::default() };
    for name in names {
        let mut more = match replay_named(home, name)? {
            Some(replay) => replay.group(&group.name, |cell| cell.arm == arm),
            None => {
                let source = Source::find(home, name)?;
                refuse_repeat(seen, source.identity().display().to_string(), name)?;
                Group { samples: vec![Sample::load(&source)?], ..Group::default() }
            }
        };
        for sample in &mut more.samples {
            sample
                .traced
                .identity
                .iter()
                .try_for_each(|identity| refuse_repeat(seen, identity.clone(), &sample.dir))?;
            sample.put_transcript_away();
        }
        group.samples.append(&mut more.samples);
        group.may_differ.append(&mut more.may_differ);
        group.losses += more.losses;
    }
    Ok(group)
}

/// A run's id comes first, so that `last` keeps meaning a run.
fn replay_named(home: &Home, name: &str) -> Result<Option<Experiment>> {
    let is_a_run = !std::path::Path::new(name).exists() && home.try_find_run(name)?.is_some();
    let Some(experiment) = (if is_a_run { None } else { Experiment::find(home, name)? }) else { return Ok(None) };
    let Some(replay) = experiment.plan.kind.find::<super::ReplayPlan>().filter(|_| experiment.plan.arms.len() == 2)
    else {
        let kind = experiment.plan.kind.name();
        return Err(Error::usage(format!("{name} is a {kind} with more than one control and one patched arm"))
            .hint(format!("`hx report {name}` judges it, and its --json lists each sample's folder")));
    };
    if !matches!(replay.design, Design::Fixed { .. }) {
        tracing::warn!(
            "{name} stopped early because of its results, so judging its samples again makes a false verdict likelier"
        );
    }
    Ok(Some(experiment))
}

fn refuse_repeat(seen: &mut HashMap<String, String>, identity: String, name: &str) -> Result<()> {
    let complaint = match seen.insert(identity, name.to_owned()) {
        None => return Ok(()),
        Some(first) if first == name => format!("{name} is given twice, and would count as two samples"),
        Some(first) => format!("{name} is the same run as {first}, and would count as a second sample"),
    };
    Err(Error::usage(complaint).hint("give each run once"))
}

/// Forks whose first requests are the same in both groups can only differ by chance.
fn lacks_a_treatment([control, patched]: &[Group; 2]) -> Option<String> {
    let hashes = BTreeSet::from_iter(control.valid().chain(patched.valid()).map(|sample| &sample.traced.sent_hash));
    let is_one_request = hashes.len() == 1 && hashes.first().is_some_and(|hash| hash.is_some());
    (is_one_request && patched.may_differ.is_empty()).then(|| {
        "Both groups sent the same first request, so the patched samples got no patch: set HX_PATCH for them".into()
    })
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    comparison: &'a Comparison,
    expectations: &'a [Expectation],
    arms: Arms<Samples<'a>>,
}

impl Serialize for Groups {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Judgement { comparisons, expectations, .. } = &self.judgement;
        let arms = Arms { control: Samples::of(&self.groups[0]), patched: Samples::of(&self.groups[1]) };
        Document { comparison: &comparisons[0], expectations, arms }.serialize(serializer)
    }
}
