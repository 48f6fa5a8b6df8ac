use std::time::Duration;

use serde_json::json;

use crate::cli::Context;
use crate::config::{Backend, Config};
use crate::display::text;
use crate::error::{Context as _, Error, Result};
use crate::store::{Home, Manifest, Pool, remove_tree, short_id};
use crate::{engine, run};

pub fn rm(context: &Context, ids: &[String]) -> Result<u8> {
    let home = &context.home;
    let check = |id: &String| {
        let run = home.find_run(id)?;
        let short = short_id(&run.id);
        if home.is_active(&run.id) {
            return Err(Error::usage(format!("run {short} is still running"))
                .hint(format!("stop it with `hx run cancel {short}`")));
        }
        let manifest = run
            .manifest()
            .map_err(|error| error.hint("hx deletes no folder that it cannot read; remove it yourself"))?;
        Ok(Manifest { run_id: run.id, ..manifest })
    };
    remove(context, &ids.iter().map(check).collect::<Result<Vec<_>>>()?, false)
}

pub async fn prune(context: &Context, age: Duration, dry_run: bool) -> Result<u8> {
    let home = &context.home;
    let is_old = |time: &str| {
        time.parse().is_ok_and(|time| jiff::Timestamp::now().duration_since(time).as_secs_f64() >= age.as_secs_f64())
    };
    let finished = super::list::readable(home).map(|(manifest, _)| manifest).filter(|it| !home.is_active(&it.run_id));
    let old: Vec<Manifest> = finished.filter(|manifest| is_old(&manifest.created_at)).collect();
    if !dry_run && let Err(error) = sweep(home).await {
        tracing::debug!("{error}");
    }
    remove(context, &old, dry_run)
}

/// A cluster cleans up by itself.
async fn sweep(home: &Home) -> Result<()> {
    let backend = Config::load(home)?.backend.filter(|backend| *backend != Backend::K8s);
    if let strays @ 1.. = run::sweep(home, &*engine::discover(home, backend, &Default::default()).await?).await? {
        tracing::info!("Removed {} that no run accounts for.", text::count(strays, "container"));
    }
    Ok(())
}

fn remove(context: &Context, runs: &[Manifest], dry_run: bool) -> Result<u8> {
    if !dry_run {
        context.home.complete_ledger()?;
    }
    for manifest in runs.iter().filter(|_| !dry_run) {
        // A folder that hx made is named after its run, whatever a manifest claims.
        let workspace =
            manifest.workspace.as_deref().filter(|dir| manifest.owns_workspace && dir.ends_with(&manifest.run_id));
        for dir in workspace.into_iter().chain([context.home.run(&manifest.run_id).output.path()]) {
            remove_tree(dir).cannot("remove", dir)?;
        }
    }
    if !dry_run {
        Pool::of(&context.home).sweep();
    }
    let ids: Vec<&str> = runs.iter().map(|manifest| manifest.run_id.as_str()).collect();
    context.report(&json!({"removed": ids, "dryRun": dry_run}), |out| {
        ids.iter().for_each(|id| out.say(id));
        out.line(format!("{} {}.", if dry_run { "Would remove" } else { "Removed" }, text::count(ids.len(), "run")));
    })
}
