use serde::{Serialize, Serializer};
use serde_json::json;

use super::Globals;
use crate::error::{Error, Result};
use crate::recorded::transcript::{Call, Format, Lane, Source, StepKind, Transcript, atif};
use crate::report::display;
use crate::report::display::tree::Changes;

/// Show the turns and tool calls of a run or a session
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hx view last
  hx view last --turn 11               one turn in full, with what its tools printed
  hx view 4f1c --all                   a session from `hx sessions`, with its subagents
  hx view out/ --format atif > trajectory.json")]
pub struct Args {
    /// A run, an output folder, a transcript file, or a session id
    source: String,
    /// Add abandoned branches, aborted responses and subagents
    #[arg(long)]
    all: bool,
    /// Print this one turn in full, tool output included
    #[arg(long, value_name = "N", conflicts_with = "all", value_parser = turn_number)]
    turn: Option<u64>,
    /// What to print
    #[arg(long, default_value = "tree", ignore_case = true)]
    format: Output,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Output {
    Tree,
    Json,
    Atif,
}

/// The tree writes a turn as `turn:N`, so people do too.
fn turn_number(text: &str) -> Result<u64, &'static str> {
    text.trim().to_lowercase().trim_start_matches("turn:").parse().map_err(|_| "give a turn's number, such as 3")
}

pub fn run(globals: &Globals, args: Args) -> Result<u8> {
    let source = Source::find(&globals.home, &args.source)?;
    let transcript =
        if args.all || args.format == Output::Atif { source.read_with_subagents() } else { source.read() }?;
    transcript.warn();
    if let Some(turn) = args.turn {
        return show_turn(globals, &source, &transcript, turn, args.format);
    }
    let document = || Document {
        format: transcript.format,
        turns: Turns(&transcript, args.all),
        decisions: Vec::from_iter(transcript.decisions(args.all).into_iter().map(|it| Entry {
            call: it.call,
            turn: it.turn,
            lane: it.lane,
            outcome: it.call.outcome(),
        })),
        warnings: &transcript.warnings,
    };
    match args.format {
        Output::Atif => display::print_json(&atif::export(&transcript, &source.name))?,
        Output::Tree if !globals.json => {
            display::tree::show(&mut display::Out::stdout(), &source.name, &transcript, &changes(&source), args.all)
        }
        _ => display::print_json(&document())?,
    }
    Ok(0)
}

/// The transcript is worth showing even if its checkpoints are damaged.
fn changes(source: &Source) -> Changes {
    match source.folder.as_ref().map(|folder| folder.archive(None)) {
        Some(Ok(Some(archive))) => archive.changes().clone(),
        Some(Err(error)) => {
            tracing::warn!("the changed files are not shown: {error}");
            Changes::new()
        }
        Some(Ok(None)) | None => Changes::new(),
    }
}

fn show_turn(globals: &Globals, source: &Source, transcript: &Transcript, turn: u64, format: Output) -> Result<u8> {
    let steps = transcript.steps_of_turn(turn);
    let Some((step, response)) = steps.last().and_then(|step| Some((step, step.response()?))) else {
        let (first, last) = (transcript.session.first_turn.saturating_add(1), transcript.last_turn());
        let range = if first > last { "it has no response".into() } else { format!("give {first} to {last}") };
        return Err(Error::usage(format!("the transcript has no turn {turn}")).hint(range));
    };
    let files = changes(source).remove(&turn).unwrap_or_default();
    match format {
        Output::Atif => return Err(Error::usage("ATIF holds a whole trajectory").hint("leave out --turn or --format")),
        Output::Tree if !globals.json => {
            let mut out = display::Out::stdout();
            display::turn::show(&mut out, transcript, turn);
            if !files.is_empty() {
                out.line("\nChanged files");
                display::tree::show_files(&mut out, &files, usize::MAX);
            }
        }
        _ => {
            let prompts = steps.iter().filter_map(|step| match &step.kind {
                StepKind::User { content, hidden: false } => Some(content.text()),
                _ => None,
            });
            let calls = response.calls.iter().map(|call| {
                let output = call.result.as_ref().map(|result| result.content.text());
                json!({"id": call.id, "name": call.name, "input": call.input, "outcome": call.outcome(), "output": output})
            });
            let files = files.iter().map(|(path, change)| json!({"path": path.to_string_lossy(), "change": change}));
            display::print_json(&json!({
                "turn": turn, "id": Some(step.id()).filter(|id| !id.is_empty()), "prompts": Vec::from_iter(prompts),
                "thinking": response.thinking(), "text": response.text(), "calls": Vec::from_iter(calls),
                "files": Vec::from_iter(files),
            }))?;
        }
    }
    Ok(0)
}

#[derive(Serialize)]
struct Document<'a> {
    format: Format,
    turns: Turns<'a>,
    decisions: Vec<Entry<'a>>,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    call: &'a Call,
    turn: u64,
    lane: Lane,
    outcome: &'static str,
}

/// Written one at a time, since their text is most of a transcript.
struct Turns<'a>(&'a Transcript, bool);

impl Serialize for Turns<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut prompts, mut is_compacted) = (Vec::new(), false);
        serializer.collect_seq(self.0.line(self.1).into_iter().filter_map(|step| {
            match &step.kind {
                StepKind::User { content, hidden } => prompts.extend((!hidden).then(|| content.text())),
                StepKind::Compaction { .. } => is_compacted = true,
                StepKind::Response(_) => {}
            }
            let response = step.response()?;
            Some(json!({
                "turn": step.turn, "id": Some(step.id()).filter(|id| !id.is_empty()), "text": response.text(),
                "thinking": response.thinking(), "lane": step.lane, "calls": Vec::from_iter(response.calls.iter().map(|call| &call.id)),
                "prompts": std::mem::take(&mut prompts), "afterCompaction": std::mem::take(&mut is_compacted),
            }))
        }))
    }
}
