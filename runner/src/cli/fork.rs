use std::path::PathBuf;

use hx_contract::agent::Agent;
use hx_contract::vars;
use serde_json::json;

use super::{Globals, input};
use crate::error::Result;
use crate::machine::config::{Choices, default_image};
use crate::recorded::fork::{Cut, create_empty_dir};
use crate::recorded::text;
use crate::recorded::transcript::Source;

/// Export a run at one turn, so that plain `podman run` can continue it
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("place").args(["anchor", "patch"]).required(true).multiple(true), after_help = "\
Example:
  hx fork last --anchor turn:3 --out fork")]
pub struct Args {
    /// A run, an output folder, a transcript file, or a session id
    source: String,
    /// The turn to continue after: turn:N or a message id
    #[arg(short, long)]
    anchor: Option<String>,
    /// The folder to write, which must be empty or missing
    #[arg(short, long, value_name = "DIR")]
    out: PathBuf,
    /// Take the anchor and the role from this patch. Its text stays out of the folder
    #[arg(short, long, value_name = "FILE")]
    patch: Option<PathBuf>,
    /// Use a copy of this folder as it is now, in place of the files of the anchor
    #[arg(short = 'C', long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// The agent that continues a session that hx did not record
    #[arg(long)]
    agent: Option<Agent>,
}

pub fn run(globals: &Globals, args: Args) -> Result<u8> {
    let source = Source::find(&globals.home, &args.source)?;
    let patch = args.patch.as_deref().map(input::patch).transpose()?;
    let transcript = source.read_history()?;
    transcript.warn();
    let anchor = transcript.anchor_for(patch.as_ref(), args.anchor.as_deref())?;
    let choices = Choices { agent: args.agent, ..Choices::default() };
    let mut cut = Cut::new(&globals.home, &source, &transcript, anchor, args.cwd.as_deref(), &choices)?;
    cut.prepare_for(patch.as_ref(), args.patch.as_deref());
    let lacks_files = cut
        .require_files(&source)
        .err()
        .map(|error| format!("{error}, so a sample starts with no files; --cwd adds some."));
    let caveats = Vec::from_iter(cut.caveats.iter().cloned().chain(lacks_files));
    let doubts = text::doubts_in_brief(&cut.doubts, "the --json output");
    caveats.iter().chain(&doubts).for_each(|caveat| tracing::warn!("{caveat}"));

    let dir = create_empty_dir(&args.out, "choose another --out")?;
    let restored = cut.write(&dir)?;
    restored.missing.iter().for_each(|it| tracing::warn!("a sample will lack {it}"));
    let not_restored = [restored.missing, restored.left_out].concat();
    let document = json!({"dir": dir, "anchor": cut.anchor, "tree": restored.tree, "notRestored": not_restored, "caveats": caveats,
        "agent": cut.settings.agent, "files": cut.origin(), "doubts": cut.doubts});
    globals.report(&document, |out| {
        let (agent, image) = (cut.settings.agent, default_image(cut.settings.agent));
        let key = agent.provider().map_or("ANTHROPIC_API_KEY", |provider| provider.key_var);
        let model = if cut.settings.custom_endpoint { vars::MODEL_BASE_URL } else { key };
        out.say(format!("Wrote {} at turn:{}. Start a control sample with:", args.out.display(), cut.anchor.turn));
        out.say(format!("  mkdir out && podman run --rm -e {model} -v \"$PWD/out\":/output \\"));
        out.say(format!("    -v {}:/fork:ro -e {}=/fork {image}", input::quoted(&dir), vars::FORK_DIR));
        out.say(format!(
            "For a patched one, add: -e {}=\"$(cat {})\"",
            vars::PATCH,
            input::quoted(args.patch.unwrap_or("patch.md".into()))
        ));
    })
}
