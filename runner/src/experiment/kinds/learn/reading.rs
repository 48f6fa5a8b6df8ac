//! The first two steps: a model finds the corrections among the messages, and groups them into lessons.

use hx_contract::settings::Settings;

use super::answers::{self, Grouping, Reading};
use super::corrections::Message;
use super::kind::{LearnPlan, Lesson, READER, Verdict};
use super::memory::Memory;
use super::prompts::{self, MESSAGES_IN_A_PROMPT, MISTAKES_IN_A_PROMPT};
use crate::error::Error;
use crate::experiment::{Answers, Sampler, Stopped};
use crate::recorded::text;

const MAX_KNOWN_LESSONS: usize = 500;

pub async fn read(sampler: &mut Sampler, reader: &Settings, unread: &[Message]) -> Result<(), Stopped> {
    if unread.is_empty() {
        return Ok(());
    }
    tracing::info!("Reading {}.", text::count(unread.len(), "message"));
    let batches = Vec::from_iter(unread.chunks(MESSAGES_IN_A_PROMPT));
    let prompts = Vec::from_iter(batches.iter().map(|batch| prompts::reading(batch)));
    let Answers { each, ending } = sampler.ask(READER, reader, &prompts, |_, run| answers::object_in(run)).await;

    let (plan, mut read, mut failures) = (sampler.experiment.kind_mut::<LearnPlan>(), Vec::new(), Vec::new());
    for (batch, answer) in batches.into_iter().zip(each) {
        match answer {
            Ok(answer) => {
                take_in(plan, batch, answer);
                read.extend(batch.iter().map(|message| message.correction.key.as_str()));
            }
            Err(why) => failures.push((batch.len(), why)),
        }
    }
    Memory::update(&sampler.home, plan, &read)?;
    sampler.experiment.save()?;
    ending?;
    let Some((_, why)) = failures.first() else { return Ok(()) };
    if read.is_empty() {
        return Err(Error::failure(why).hint("check the model and its key, or name another with --judge-model").into());
    }
    let missed = text::count(failures.iter().map(|(messages, _)| messages).sum(), "message");
    sampler.experiment.kind_mut::<LearnPlan>().gaps.push(format!("{missed} could not be read, since {why}"));
    Ok(())
}

fn take_in(plan: &mut LearnPlan, batch: &[Message], answer: Reading) {
    for found in answer.corrections {
        let Some(message) = found.message.checked_sub(1).and_then(|place| batch.get(place)) else { continue };
        let known = plan.corrections.iter().position(|it| it.key == message.correction.key);
        let place = known.unwrap_or_else(|| {
            plan.corrections.push(message.correction.clone());
            plan.corrections.len() - 1
        });
        plan.corrections[place].mistake = Some(answers::sentence(&found.mistake));
    }
    plan.corrections.sort_by(|a, b| (&a.source, a.end).cmp(&(&b.source, b.end)));
}

/// One batch after another, so that each knows the lessons of those before it.
pub async fn group(sampler: &mut Sampler, reader: &Settings) -> Result<(), Stopped> {
    let due = sampler.experiment.kind::<LearnPlan>().ungrouped();
    if !due.is_empty() {
        tracing::info!("Grouping {} into lessons.", text::count(due.len(), "correction"));
    }
    for batch in due.chunks(MISTAKES_IN_A_PROMPT) {
        let plan = sampler.experiment.kind::<LearnPlan>();
        // A one-off that comes again is then weighed afresh.
        let known = plan.lessons.iter().filter(|it| it.verdict != Verdict::OneOff).take(MAX_KNOWN_LESSONS);
        let corrections = Vec::from_iter(batch.iter().map(|place| &plan.corrections[*place]));
        let prompt = prompts::grouping(&corrections, &Vec::from_iter(known));
        let Answers { mut each, ending } =
            sampler.ask(READER, reader, &[prompt], |_, run| answers::object_in(run)).await;
        ending?;
        let plan = sampler.experiment.kind_mut::<LearnPlan>();
        match each.swap_remove(0) {
            Ok(answer) => assign(plan, batch, answer),
            Err(why) => {
                plan.gaps.push(format!("{} could not be grouped, since {why}", text::count(batch.len(), "correction")))
            }
        }
        Memory::update(&sampler.home, plan, &[])?;
        sampler.experiment.save()?;
    }
    Ok(())
}

/// `batch` has the places of the corrections, as the model saw them.
fn assign(plan: &mut LearnPlan, batch: &[usize], answer: Grouping) {
    for group in answer.lessons {
        let places = group.mistakes.iter().filter_map(|number| batch.get(number.checked_sub(1)?).copied());
        let places = Vec::from_iter(places.filter(|place| plan.corrections[*place].lesson.is_none()));
        // A case that a person named may have dots or capitals.
        let is_known = plan.lessons.iter().any(|lesson| lesson.name == group.name);
        let name = if is_known { Some(group.name) } else { answers::plain_name(&group.name) };
        let Some((name, first)) = name.zip(places.first()) else { continue };
        match plan.lessons.iter_mut().find(|lesson| lesson.name == name) {
            Some(lesson) if lesson.verdict == Verdict::OneOff && !group.one_off => lesson.verdict = Verdict::NotTried,
            Some(_) => {}
            None => {
                let summary = Some(answers::sentence(&group.summary)).filter(|summary| !summary.is_empty());
                plan.lessons.push(Lesson {
                    name: name.clone(),
                    summary: summary.or(plan.corrections[*first].mistake.clone()).unwrap_or_default(),
                    verdict: if group.one_off { Verdict::OneOff } else { Verdict::NotTried },
                    ..Lesson::default()
                });
            }
        }
        places.into_iter().for_each(|place| plan.corrections[place].lesson = Some(name.clone()));
    }
}
