//! The flags that each add an arm, kept in the order that they were typed.

use std::path::PathBuf;

use clap::{ArgMatches, Command, FromArgMatches};
use hx_contract::agent::Agent;

use super::input;
use crate::error::{Error, Result};
use crate::recorded::text;
use crate::task::treatment::{Treatment, TreatmentKind};

const NAME_COLUMNS: usize = 60;
pub const NOTE_FLAGS: [&str; 2] = ["patch", "message"];
pub const TRY_FLAGS: [&str; 4] = ["try_model", "try_files", "try_skill", "try_change"];
pub const AGENT_FLAG: &str = "try_agent";

#[derive(clap::Args)]
#[command(next_help_heading = "Treatments")]
#[group(skip)]
pub struct NoteFlags {
    /// Give the agent a note at the anchor, from a file that `hx edit` wrote
    #[arg(short, long, value_name = "FILE")]
    patch: Vec<String>,
    /// Give the agent this note at the anchor
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Treatments")]
#[group(skip)]
pub struct TryFlags {
    /// Try another model
    #[arg(long, value_name = "MODEL")]
    try_model: Vec<String>,
    /// Try this folder's files, copied over the workspace
    #[arg(long, value_name = "DIR")]
    try_files: Vec<String>,
    /// Try this skill. It replaces a skill of the same name
    #[arg(long, value_name = "DIR")]
    try_skill: Vec<String>,
    /// Try the changes to instruction files and skills since REV. Without a second REV, that includes uncommitted edits
    #[arg(long, value_name = "REV[..REV]")]
    try_change: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Treatments")]
#[group(skip)]
pub struct AgentFlags {
    /// Try another agent, on MODEL or its own default. Every arm then starts each case from the beginning
    #[arg(long, value_name = "AGENT[:MODEL]")]
    try_agent: Vec<String>,
    /// The image of an agent that --try-agent names [default: the control's local image, with -AGENT]
    #[arg(long, value_name = "AGENT=IMAGE", value_parser = agent_and_image, requires = "try_agent")]
    agent_image: Vec<(Agent, String)>,
}

fn agent_and_image(typed: &str) -> Result<(Agent, String), String> {
    match typed.split_once('=') {
        Some((agent, image)) if !image.trim().is_empty() => Ok((agent.parse()?, image.trim().to_owned())),
        _ => Err("write AGENT=IMAGE, as in codex=registry.example/hx-codex".into()),
    }
}

impl AgentFlags {
    pub fn give_images(&self, treatments: &mut [Treatment]) -> Result<()> {
        for (named, own) in &self.agent_image {
            let mut is_used = false;
            for treatment in treatments.iter_mut() {
                if let TreatmentKind::Agent { agent, image, .. } = &mut treatment.what
                    && agent == named
                {
                    (*image, is_used) = (Some(own.clone()), true);
                }
            }
            if !is_used {
                return Err(Error::usage(format!("--agent-image is for {named}, and no --try-agent names it"))
                    .hint("the control's image is given with --image"));
            }
        }
        Ok(())
    }
}

/// Each flag's id with its value. It adds no flag itself, and reads those of the structs above.
pub struct Typed(Vec<(&'static str, String)>);

impl clap::Args for Typed {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

impl FromArgMatches for Typed {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut typed = Vec::new();
        for flag in NOTE_FLAGS.into_iter().chain(TRY_FLAGS).chain([AGENT_FLAG]) {
            let Ok(Some(values)) = matches.try_get_many::<String>(flag) else { continue };
            let places = matches.indices_of(flag).into_iter().flatten();
            typed.extend(places.zip(values).map(|(place, value)| (place, flag, value.clone())));
        }
        typed.sort_unstable();
        Ok(Self(typed.into_iter().map(|(_, flag, value)| (flag, value)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl Typed {
    /// No two get the same name.
    pub fn read(&self) -> Result<Vec<Treatment>> {
        let mut treatments: Vec<Treatment> = Vec::new();
        for (flag, value) in &self.0 {
            let mut treatment = read_one(flag, value)?;
            let is_taken = |name: &String| name == "control" || treatments.iter().any(|other| other.name == *name);
            let numbered = (2..).map(|number| format!("{} ({number})", treatment.name));
            treatment.name =
                [treatment.name.clone()].into_iter().chain(numbered).find(|name| !is_taken(name)).unwrap_or_default();
            treatments.push(treatment);
        }
        Ok(treatments)
    }
}

fn read_one(flag: &str, value: &str) -> Result<Treatment> {
    let path = PathBuf::from(value);
    match flag {
        "patch" => {
            Ok(Treatment { name: value.to_owned(), what: TreatmentKind::Note(input::patch(&path)?, Some(path)) })
        }
        "message" => Ok(Treatment {
            name: text::fit(value, NAME_COLUMNS),
            what: TreatmentKind::Note(input::patch_of_message(value)?, None),
        }),
        "try_model" => Treatment::model(value),
        AGENT_FLAG => Treatment::agent(value),
        "try_files" => Treatment::files(&path),
        "try_skill" => Treatment::skill(&path),
        _ => Treatment::change(value),
    }
}
