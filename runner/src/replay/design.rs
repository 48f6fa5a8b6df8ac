//! Turns a source and the user's wishes into a replay folder. Every refusal comes before any container.

use std::path::{Path, PathBuf};

use hx_contract::FORMAT_VERSION;
use hx_contract::patch::Patch;
use hx_contract::settings::Settings;

use super::plan::{self, Method, Plan, Recorded, Replay};
use crate::compare::Rule;
use crate::config::{Choices, Purpose, Setup};
use crate::error::{Context, Error, Result};
use crate::fork::{self, Cut};
use crate::run::Launcher;
use crate::store::{self, Home, OutputDir};
use crate::transcript::Source;

pub struct Design {
    pub source: Source,
    pub patch: Option<Patch>,
    pub patch_file: Option<PathBuf>,
    pub anchor: Option<String>,
    pub samples: usize,
    pub method: Method,
    pub copy_of: Option<PathBuf>,
    pub out: Option<PathBuf>,
    pub choices: Choices,
}

pub async fn prepare(home: &Home, design: Design) -> Result<(Replay, Launcher)> {
    let Design { source, patch, patch_file, anchor, samples, method, copy_of, out, choices } = design;
    refuse_contradictions(&method, patch.as_ref())?;
    let transcript = source.read_history()?;
    transcript.warn();
    let anchor = transcript.anchor_for(patch.as_ref(), anchor.as_deref())?;
    let mut cut = Cut::new(home, &source, &transcript, anchor, copy_of.as_deref(), &choices)?;
    cut.prepare_for(patch.as_ref(), patch_file.as_deref());
    cut.require_files(&source)?;

    let manifest = source.run.as_ref().map(|run| run.manifest()).transpose()?;
    let purpose = Purpose::Fork {
        agent: cut.settings.agent,
        recorded: manifest.as_ref().map(|manifest| &manifest.choices),
        transcripts_model: cut.settings.model.as_deref(),
        has_settings: cut.is_exact,
        pass_secrets: method.pass_secrets,
    };
    let setup = Setup::resolve(home, &choices, purpose)?;
    refuse_stored_secrets(&setup, &method, patch.as_ref())?;
    let overrides = overrides(&cut.settings, &setup)?;
    let pinned =
        manifest.as_ref().filter(|it| it.choices.image.as_ref() == Some(&setup.image) && choices.image.is_none());
    let launcher = Launcher::connect(home, setup, pinned.and_then(|it| it.image_id.as_deref())).await?;

    let replay_id = store::new_id();
    let dir = claim_folder(home, &replay_id, out.as_deref())?;
    let (tokens, cost_usd) = transcript.spent_after(cut.anchor.turn, method.turns.unwrap_or(u64::MAX));
    let recorded = Recorded {
        image_id: manifest.and_then(|it| it.image_id).or_else(|| source.folder.as_ref().and_then(OutputDir::image_id)),
        request_hash: cut.fork.request_hash.clone(),
        tokens,
        cost_usd,
        ..Recorded::default()
    };
    let plan = Plan {
        version: FORMAT_VERSION,
        replay_id,
        created_at: store::now(),
        source: source.name.clone(),
        anchor: cut.anchor.clone(),
        patch,
        method,
        choices: launcher.setup.choices.clone(),
        image_id: launcher.image_id.clone(),
        recorded,
        overrides,
        caveats: [cut.caveats.clone(), cut.doubts.clone()].concat(),
        slots: plan::shuffled_slots(samples),
    };
    cut.withheld.push(dir.clone());
    let mut replay = Replay { dir, plan };
    let written = cut.write(&replay.fork_dir()).and_then(|restored| {
        replay.plan.recorded.tree = restored.tree.filter(|_| copy_of.is_none());
        replay.plan.recorded.left_out = restored.left_out;
        replay.save()
    });
    written.inspect_err(|_| replay.discard(home))?;
    Ok((replay, launcher))
}

/// Sets a replay up again to run its missing samples. `flags` can supply what was not stored, such as a key.
pub async fn reopen(home: &Home, replay: &Replay, flags: &Choices) -> Result<Launcher> {
    let plan = &replay.plan;
    // A plan names an image, an endpoint and variables to send there, so only this home's own are obeyed.
    if home.replay_dir(&plan.replay_id).canonicalize().ok().as_ref() != Some(&replay.dir)
        || plan.replay_id.contains('/')
    {
        return Err(
            Error::usage(format!("{} was not started from this home", replay.dir.display())).hint("start a new replay")
        );
    }
    // Flags of the first start that override the recording must hold for the later samples too.
    let is_repeated = |name: &String| flags.env.iter().any(|flag| flag.name == *name);
    let env = plan.choices.env.iter().filter(|flag| !is_repeated(&flag.name)).chain(&flags.env).cloned().collect();
    let environment = plan.choices.environment.clone().filter(|_| plan.choices.overrides_settings);
    let model = plan.choices.model.clone().filter(|_| plan.overrides.iter().any(|it| it.starts_with("model:")));
    let flags = Choices { env, environment, model, ..Choices::default() };
    let recorded = OutputDir::new(&replay.fork_dir()).settings()?.unwrap_or_default();
    let purpose = Purpose::Fork {
        agent: recorded.agent,
        recorded: Some(&plan.choices),
        transcripts_model: recorded.model.as_deref(),
        has_settings: true,
        pass_secrets: plan.method.pass_secrets,
    };
    let setup = Setup::resolve(home, &flags, purpose)?;
    if overrides(&recorded, &setup)? != plan.overrides {
        return Err(Error::usage("the local settings have changed since this replay started")
            .hint("restore them, or start a new replay"));
    }
    Launcher::connect(home, setup, plan.image_id.as_deref()).await
}

fn refuse_contradictions(method: &Method, patch: Option<&Patch>) -> Result<()> {
    if method.placebo && patch.is_none() {
        return Err(Error::usage("--placebo stands in for a patch, and there is none").hint("give --patch too"));
    }
    if method.expect.contains(&Rule::CheckImproves) && method.check.is_none() {
        return Err(Error::usage("check-improves has no check to judge").hint("give --check CMD too"));
    }
    Ok(())
}

/// These texts are stored and reported as they are.
fn refuse_stored_secrets(setup: &Setup, method: &Method, patch: Option<&Patch>) -> Result<()> {
    let texts = [
        ("the patch", patch.map(Patch::to_string)),
        ("--setup", method.setup.clone()),
        ("--check", method.check.clone()),
    ];
    match texts.iter().find(|(_, text)| text.as_ref().is_some_and(|text| setup.masker.finds(text.as_bytes()))) {
        Some((what, _)) => Err(Error::usage(format!("{what} holds the value of a secret variable"))
            .hint("write '$NAME' there, and give --pass-secrets")),
        None => Ok(()),
    }
}

fn overrides(recorded: &Settings, setup: &Setup) -> Result<Vec<String>> {
    let used = setup.settings_over(recorded)?.masked(&setup.masker);
    let (recorded, used) = (serde_json::json!(recorded), serde_json::json!(used));
    let changed = used.as_object().into_iter().flatten().filter(|(key, value)| recorded[key] != **value);
    Ok(changed.map(|(key, value)| format!("{key}: {} → {value}", recorded[key])).collect())
}

/// A folder elsewhere gets a link in the home, so that its id finds it.
fn claim_folder(home: &Home, id: &str, out: Option<&Path>) -> Result<PathBuf> {
    home.dir("replays")?;
    let own = home.replay_dir(id);
    let dir =
        fork::create_empty_dir(out.unwrap_or(&own), "choose another --out, or go on with `hx replay --continue DIR`")?;
    if out.is_some() {
        std::os::unix::fs::symlink(&dir, &own).cannot("create", &own)?;
    }
    Ok(dir)
}
