use serde::{Serialize, Serializer};
use serde_json::json;

use super::Context;
use crate::display;
use crate::error::Result;
use crate::transcript::{Call, Format, Lane, Source, StepKind, Transcript, atif};

/// Show a transcript's turns, anchors and decisions
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hx view last
  hx view 4f1c --all                   a Claude Code session, with its subagents
  hx view out/ --format atif > trajectory.json")]
pub struct Args {
    /// A run, an output folder, a transcript file, or a Claude Code session id
    source: String,
    /// Add abandoned branches, aborted responses and subagents
    #[arg(long)]
    all: bool,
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

pub fn run(context: &Context, args: Args) -> Result<u8> {
    let source = Source::find(&context.home, &args.source)?;
    let transcript =
        if args.all || args.format == Output::Atif { source.read_with_subagents() } else { source.read() }?;
    transcript.warn();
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
        Output::Tree if !context.json => {
            display::tree::show(&mut display::Out::stdout(), &source.name, &transcript, args.all)
        }
        _ => display::print_json(&document())?,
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
