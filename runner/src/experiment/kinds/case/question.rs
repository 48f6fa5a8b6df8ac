//! What a new case asks: its anchor, its graders and its set-up.

use super::Request;
use super::file::{self, CaseFile};
use crate::error::{Error, Result};
use crate::experiment::Recording;
use crate::experiment::kinds::blame;
use crate::machine::store::Home;
use crate::task::grader::Graders;

/// The folder in a case that holds its hidden files.
pub(super) const HIDDEN: &str = "hidden";

/// What is not given comes from the newest blame of the recording, and then from the recording itself.
pub(super) fn question(home: &Home, recording: &Recording, request: &Request) -> Result<(CaseFile, Graders)> {
    let own = recording.subject();
    let earlier = blame::finished_on(home, &own.path, |_| true);
    let blamed = earlier.as_ref().and_then(|it| Some(blame::Outcome::judge(it, it.plan.kind.find()?)));
    let asked = earlier.as_ref().map_or(&own, |it| &it.plan.subjects[0]);
    let mut graders = request.graders.clone().or(&asked.graders);
    if !graders.can_pass() {
        graders.check = Some(recording.verify()?.or(recording.project_check()?).ok_or_else(|| {
            Error::usage(format!("{} has no verify command, so nothing says what passing is", own.name))
                .hint("give --check CMD, --judge QUESTION, or --expect calls:TOOL[:TEXT] or avoids:TOOL[:TEXT]")
        })?);
    }
    graders.validate()?;
    let setup = request.setup.clone().or(asked.setup.clone()).or(recording.setup()?);
    if graders.check.iter().chain(&graders.judges).chain(&setup).any(|command| request.masker.finds(command.as_bytes()))
    {
        return Err(
            Error::usage("the check or the set-up holds the value of a secret variable").hint("write '$NAME' there")
        );
    }
    let anchor =
        request.anchor.clone().or(blamed.map(|blamed| format!("turn:{}", blamed.anchor()))).unwrap_or_else(|| {
            tracing::info!(
                "`hx blame` has not been run on this run, so the case starts at turn:0. A later --anchor makes its samples cheaper."
            );
            "turn:0".into()
        });
    let (version, name) = (Some(file::VERSION), Some(request.name.clone()));
    let Graders { check, protect, may_edit, hidden, rules, judges: judge, judge_model } = graders.clone();
    let file = CaseFile {
        version,
        name,
        task: Some(own.task),
        anchor: Some(anchor),
        check,
        protect,
        may_edit,
        hidden: hidden.map(|_| HIDDEN.into()),
        judge,
        judge_model,
        rules: Some(rules),
        setup,
        ..CaseFile::default()
    };
    Ok((file, graders))
}
