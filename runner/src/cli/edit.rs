use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use hx_contract::patch::Patch;
use serde_json::json;

use super::{Globals, input};
use crate::error::{AboutPath, Error, Result};
use crate::recorded::text;
use crate::recorded::transcript::{Source, StepKind, Transcript};

const CONTEXT_TURNS: u64 = 2;
const CONTEXT_COLUMNS: usize = 100;

/// Write a patch file: a note for `hx replay` to give the agent at one turn
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hx edit last --anchor turn:3         opens $VISUAL or $EDITOR
  hx edit last --anchor turn:3 --message 'old.yaml is obsolete. Use new.yaml.'")]
pub struct Args {
    /// A run, an output folder, a transcript file, or a session id
    source: String,
    /// The turn that the note follows: turn:N or a message id [default: the last turn]
    #[arg(short, long)]
    anchor: Option<String>,
    /// The file to write
    #[arg(short, long, value_name = "FILE", default_value = "patch.md")]
    out: PathBuf,
    /// The guidance, in place of an editor
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
}

pub fn run(globals: &Globals, args: Args) -> Result<u8> {
    let source = Source::find(&globals.home, &args.source)?;
    let transcript = source.read_history()?;
    transcript.warn();
    let last = format!("turn:{}", transcript.last_turn());
    let turn = transcript.anchor_for(None, args.anchor.as_deref().or(Some(&last)))?.turn;
    // This also keeps a slip of the hand from replacing the transcript itself.
    let earlier = fs::metadata(&args.out).is_ok_and(|it| it.is_file() && it.len() > 0).then(|| input::patch(&args.out));
    let earlier = earlier.transpose().map_err(|_| {
        Error::usage(format!("{} exists and is not a patch file", args.out.display())).hint("choose another --out")
    })?;

    let mut patch = match &args.message {
        Some(message) => input::patch_of_message(message)?,
        None => edit(&transcript, turn, &args.out)?,
    };
    let turn =
        patch.anchor.as_deref().map(|text| transcript.anchor(text)).transpose()?.map_or(turn, |anchor| anchor.turn);
    patch.anchor = Some(format!("turn:{turn}"));
    if let Some(earlier) = earlier.filter(|earlier| earlier.text != patch.text) {
        let backup = args.out.with_added_extension("bak");
        fs::write(&backup, earlier.to_string()).cannot("write", &backup)?;
        tracing::info!("The patch that was there is now {}.", backup.display());
    }
    fs::write(&args.out, patch.to_string()).cannot("write", &args.out)?;
    globals.report(&json!({"path": args.out, "anchor": transcript.anchor_at(turn), "patch": patch}), |out| {
        let files = if source.folder.is_some() { "" } else { " --cwd DIR" };
        out.say(format!("Wrote {} for turn:{turn}. Test it with:", args.out.display()));
        out.say(format!("  hx replay {} --patch {}{files}", input::quoted(&args.source), input::quoted(&args.out)));
    })
}

/// The draft lies beside the patch, and stays there if anything goes wrong after it was changed.
fn edit(transcript: &Transcript, turn: u64, out: &Path) -> Result<Patch> {
    let template =
        format!("{}anchor_uuid: turn:{turn}\nrationale: \nrole: user\n---\n\n", surroundings(transcript, turn));
    let draft = tempfile::Builder::new().prefix("patch-draft-").suffix(".md").tempfile_in(out.parent().unwrap_or(out));
    let mut draft = draft.cannot("write beside", out)?.into_temp_path();
    fs::write(&draft, &template).cannot("write", &draft)?;

    let editor =
        ["VISUAL", "EDITOR"].iter().find_map(|name| std::env::var(name).ok().filter(|it| !it.trim().is_empty()));
    let editor = editor.unwrap_or_else(|| "vi".into());
    // As for git, the variable is a shell command and may have arguments.
    let status = Command::new("sh")
        .args(["-c", &format!("{editor} \"$@\""), "sh"])
        .arg(&*draft)
        .status()
        .cannot("run", editor.as_ref())?;
    let is_untouched =
        fs::read(&draft).is_ok_and(|saved| [template.trim().as_bytes(), b""].contains(&saved.trim_ascii()));
    let edited =
        match status.success() {
            false => Err(Error::failure(format!("the editor ({editor}) ended with {status}"))
                .hint("set $EDITOR, or give --message")),
            true if is_untouched => {
                Err(Error::usage("the patch is empty, so nothing was written").hint("write the guidance below `---`"))
            }
            true => input::patch(&draft).and_then(|patch| {
                transcript.anchor_for(Some(&patch), patch.anchor.is_none().then_some("turn:0")).map(|_| patch)
            }),
        };
    draft.disable_cleanup(edited.is_err() && !is_untouched);
    edited.map_err(|error| {
        if is_untouched {
            error
        } else {
            error.hint(format!("your text is kept in {}; correct it and give it to --patch", draft.display()))
        }
    })
}

fn surroundings(transcript: &Transcript, turn: u64) -> String {
    let (mut before, mut after) = (String::new(), String::new());
    let near = |step: &&crate::recorded::transcript::Step| {
        step.turn + CONTEXT_TURNS > turn && step.turn <= turn + CONTEXT_TURNS
    };
    for step in transcript.line(false).into_iter().filter(near) {
        let side = if step.turn <= turn { &mut before } else { &mut after };
        let mut add = |lead: &str, words: &str| *side += &format!("# {lead}{}\n", text::fit(words, CONTEXT_COLUMNS));
        match &step.kind {
            StepKind::User { content, hidden: false } => add("user: ", text::prompt(&content.text())),
            StepKind::Response(response) => {
                add(&format!("turn:{} ", step.turn), &response.text());
                response.calls.iter().for_each(|call| {
                    add(&format!("    [{}] ", call.outcome()), &text::call(&call.name, &call.input.value()))
                });
            }
            _ => {}
        }
    }
    format!(
        "{before}#\n# >>> The model reads your text here. <<<\n#\n{after}#\n# Write it below the dashes. With `role: assistant` it becomes the model's own words.\n"
    )
}
