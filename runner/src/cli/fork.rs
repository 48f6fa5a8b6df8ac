use std::path::PathBuf;

use hx_contract::vars;
use serde_json::json;

use super::{Context, input};
use crate::config::DEFAULT_IMAGE;
use crate::error::Result;
use crate::fork::{Cut, create_empty_dir};
use crate::transcript::Source;

/// Write the folder from which plain `podman run` starts a sample
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("place").args(["anchor", "patch"]).required(true).multiple(true), after_help = "\
Example:
  hx fork last --anchor turn:3 --out fork")]
pub struct Args {
    /// A run, an output folder, a transcript file, or a Claude Code session id
    source: String,
    /// turn:N or a message id
    #[arg(short, long)]
    anchor: Option<String>,
    /// The folder to write, which must be empty or missing
    #[arg(short, long, value_name = "DIR")]
    out: PathBuf,
    /// Take the anchor and the role from this patch. Its text stays out of the folder
    #[arg(short, long, value_name = "FILE")]
    patch: Option<PathBuf>,
    /// Use a copy of this folder, for a transcript with no checkpoints
    #[arg(short = 'C', long, value_name = "DIR")]
    cwd: Option<PathBuf>,
}

pub fn run(context: &Context, args: Args) -> Result<u8> {
    let source = Source::find(&context.home, &args.source)?;
    let patch = args.patch.as_deref().map(input::patch).transpose()?;
    let transcript = source.read_history()?;
    transcript.warn();
    let anchor = transcript.anchor_for(patch.as_ref(), args.anchor.as_deref())?;
    let mut cut = Cut::new(&source, &transcript, anchor, args.cwd.as_deref())?;
    cut.prepare_for(patch.as_ref(), args.patch.as_deref());
    let lacks_files = cut
        .require_files(&source)
        .err()
        .map(|error| format!("{error}, so a sample starts with no files; --cwd adds some."));
    let caveats = Vec::from_iter(cut.caveats.iter().cloned().chain(lacks_files));
    caveats.iter().for_each(|caveat| tracing::warn!("{caveat}"));

    let dir = create_empty_dir(&args.out, "choose another --out")?;
    let restored = cut.write(&dir)?;
    let document = json!({"dir": dir, "anchor": cut.anchor, "tree": restored.tree, "notRestored": restored.left_out, "caveats": caveats});
    context.report(&document, |out| {
        let model = if cut.settings.custom_endpoint { vars::MODEL_BASE_URL } else { "ANTHROPIC_API_KEY" };
        out.say(format!("Wrote {} at turn:{}. Start a control sample with:", args.out.display(), cut.anchor.turn));
        out.say(format!("  mkdir out && podman run --rm -e {model} -v \"$PWD/out\":/output \\"));
        out.say(format!("    -v {}:/fork:ro -e {}=/fork {DEFAULT_IMAGE}", input::quoted(&dir), vars::FORK_DIR));
        out.say(format!(
            "For a patched one, add: -e {}=\"$(cat {})\"",
            vars::PATCH,
            input::quoted(args.patch.unwrap_or("patch.md".into()))
        ));
    })
}
