use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::Place;
use crate::cli::Globals;
use crate::cli::graders::GraderFlags;
use crate::error::Result;
use crate::experiment::Recording;
use crate::experiment::kinds::case::{self, Draft, Request, TaskDraft};
use crate::machine::config::Choices;
use crate::recorded::compare::Rule;
use crate::recorded::text;
use crate::recorded::transcript::{Source, secrets};
use crate::report::display::{DIM, Out, paint};
use crate::task::grader::Graders;

const LISTED: usize = 30;

#[derive(clap::Args)]
pub struct Add {
    /// A run, an output folder, a transcript file, or a session id
    #[arg(required_unless_present = "prompt")]
    source: Option<String>,
    /// Make the case from this task, and not from a run
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["source", "anchor", "leave_out", "agent"])]
    prompt: Option<String>,
    /// The commit that the task starts from [default: HEAD]
    #[arg(long, value_name = "REV", conflicts_with = "source")]
    commit: Option<String>,
    /// The case's name, and that of its folder
    #[arg(long, value_parser = case::check_name)]
    name: String,
    /// The turn that the case starts after: turn:N or a message id [default: the one that blame found, or turn:0]
    #[arg(short, long)]
    anchor: Option<String>,
    /// calls:TOOL[:TEXT] or avoids:TOOL[:TEXT] says what a sample must do to pass. Any other rule is checked on this case by `hx test`
    #[arg(long, value_name = "RULE")]
    expect: Vec<Rule>,
    /// Run this in each sample's workspace first, to rebuild ignored files
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
    /// Leave the run's changes to this file or folder out of the case
    #[arg(long, value_name = "PATH")]
    leave_out: Vec<String>,
    /// The agent that continues a session that hx did not record
    #[arg(long)]
    agent: Option<hx_contract::agent::Agent>,
    /// Show what would be stored, and stop
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    graders: GraderFlags,
}

pub async fn run(globals: &Globals, args: Add) -> Result<u8> {
    let Some(source) = &args.source else { return add_task(globals, args) };
    let source = Source::find(&globals.home, source)?;
    let Add { name, anchor, expect: rules, setup, leave_out, dry_run, .. } = args;
    let recording = Recording::open(&globals.home, source, None, &Choices { agent: args.agent, ..Choices::default() })?;
    let request = Request {
        name,
        dir: args.place.dir,
        anchor,
        graders: Graders { rules, ..args.graders.read()? },
        setup,
        leave_out,
        masker: secrets::masker_for(&recording.source, &recording.transcript, None),
    };
    let draft = Draft::new(&globals.home, &recording, &request)?;
    recording.try_check(&globals.home, draft.anchor, &draft.graders, draft.setup.as_deref()).await?;
    show_draft(&mut Out::for_people(globals.json), &draft);
    if !dry_run {
        draft.store()?;
    }
    let document = json!({
        "name": request.name, "dir": draft.dir, "commit": draft.commit, "anchor": draft.anchor,
        "files": sizes(&draft.files), "changed": draft.changed, "bytes": draft.bytes(), "stored": !dry_run,
    });
    globals.report(&document, |out| match dry_run {
        true => out.line("Nothing is stored."),
        false => show_stored(out, &draft.dir, &format!("--case {}", request.name)),
    })
}

fn add_task(globals: &Globals, args: Add) -> Result<u8> {
    let graders = Graders { rules: args.expect, ..args.graders.read()? };
    let (prompt, revision) = (args.prompt.unwrap_or_default(), args.commit.as_deref().unwrap_or("HEAD"));
    let draft = TaskDraft::of_prompt(args.place.dir.join(&args.name), &prompt, revision, graders, args.setup)?;
    let files = draft.files()?;
    if !args.dry_run {
        draft.store()?;
    }
    let (commit, bytes) = (draft.commit().unwrap_or_default(), files.values().map(Vec::len).sum::<usize>());
    let document = json!({
        "name": args.name, "dir": draft.dir, "commit": commit, "anchor": 0,
        "files": sizes(&files), "changed": [], "bytes": bytes, "stored": !args.dry_run,
    });
    globals.report(&document, |out| {
        out.say(format!("The task starts on commit {commit:.10}, and stores {}:", kilobytes(bytes)));
        show_files(out, &files);
        match args.dry_run {
            true => out.line("Nothing is stored."),
            false => show_stored(out, &draft.dir, &format!("--case {}", args.name)),
        }
    })
}

fn sizes(files: &BTreeMap<String, Vec<u8>>) -> Vec<Value> {
    files.iter().map(|(path, content)| json!({"path": path, "bytes": content.len()})).collect()
}

fn kilobytes(bytes: usize) -> String {
    format!("{} kB", bytes.div_ceil(1000))
}

fn show_files(out: &mut Out, files: &BTreeMap<String, Vec<u8>>) {
    for (path, content) in files.iter().filter(|(path, _)| !path.starts_with('.')) {
        out.line(format!("  {} {}", paint(DIM, format!("{:>8}", kilobytes(content.len()))), text::visible(path)));
    }
}

fn show_stored(out: &mut Out, case: &Path, flags_of_the_test: &str) {
    out.say(format!("Wrote {}. Read it and commit it, like a test.", case.display()));
    super::show_next(out, case.parent().unwrap_or(case), flags_of_the_test);
}

fn show_draft(out: &mut Out, draft: &Draft) {
    out.say(format!(
        "The case starts at turn:{} on commit {:.10}, and stores {}:",
        draft.anchor,
        draft.commit,
        kilobytes(draft.bytes())
    ));
    show_files(out, &draft.files);
    if !draft.changed.is_empty() {
        out.line("It stores the changes since that commit to these files:");
        draft.changed.iter().take(LISTED).for_each(|path| out.say(format!("  {path}")));
    }
    if draft.changed.len() > LISTED {
        out.line(format!("  and {} more, which --json lists", draft.changed.len() - LISTED));
    }
    out.flush();
}
