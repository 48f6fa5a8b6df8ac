//! Decides which agent goes on from a transcript, and with what settings.

use hx_contract::agent::Agent;
use hx_contract::settings::Settings;

use crate::error::{Error, Result};
use crate::machine::config::{self, Choices};
use crate::machine::home::Home;
use crate::machine::workspace;
use crate::recorded::transcript::dialect::{self, BASIC_TOOLS};
use crate::recorded::transcript::{Format, Transcript};

pub struct Continuation {
    pub settings: Settings,
    /// The agent gets its own session. Otherwise the transcript is converted for the default agent.
    pub is_native: bool,
    /// hx recorded that session, and so knows all that the agent was given.
    pub is_exact: bool,
    pub caveats: Vec<String>,
}

impl Continuation {
    pub fn choose(
        home: &Home,
        transcript: &Transcript,
        turn: u64,
        recorded: Option<Settings>,
        choices: &Choices,
    ) -> Result<Self> {
        let (is_recorded, format) = (recorded.is_some(), transcript.format.name());
        let own = transcript.format.agent().filter(|agent| dialect::of(*agent).can_cut(transcript, is_recorded));
        if let Some((settings, named)) = recorded.as_ref().zip(config::named_agent(choices)?)
            && named != settings.agent
        {
            let (asked, own) = (named.title(), settings.agent.title());
            let why = format!("you asked for {asked}, but {own} made this run, and only that agent can continue it");
            return Err(Error::usage(why).hint(format!("leave out --agent to continue with {own}; to compare agents, save the run with `hx case add` and run `hx test --try-agent {named}`")));
        }
        let agent = match &recorded {
            Some(settings) => own.filter(|own| *own == settings.agent).unwrap_or_default(),
            None => config::chosen_agent(home, choices, &workspace::project_around(".".as_ref())?)?.unwrap_or_default(),
        };
        let is_native = own == Some(agent);
        if !is_native && agent != Agent::default() {
            return Err(Error::usage(format!("you asked for {}, which cannot continue this {format}", agent.title()))
                .hint(format!("give --agent {}", own.unwrap_or_default())));
        }

        let mut caveats = Vec::new();
        if !is_native || !is_recorded {
            let writer = recorded.as_ref().map(|settings| settings.agent).or(transcript.format.agent());
            caveats.push(if writer == Some(agent) {
                "The system prompt, tools and skills are this image's, not the recording's.".to_owned()
            } else {
                let pointer = own.map(|own| format!(" --agent {own} continues it with {}.", own.title()));
                format!(
                    "The {format} is continued by a different agent ({}), with its own system prompt and tools.{}",
                    agent.title(),
                    pointer.unwrap_or_default()
                )
            });
        }
        if !is_native {
            let lost = Vec::from_iter(dialect::lost_in_conversion(transcript, turn)).join(", ");
            let caveat = format!("Samples lack these, which the model had in the recorded session: {lost}.");
            caveats.extend((!lost.is_empty()).then_some(caveat));
        }
        let settings = Settings { agent, ..recorded.unwrap_or_else(|| settings_for(transcript, agent)) };
        Ok(Self { settings, is_native, is_exact: is_native && is_recorded, caveats })
    }
}

/// Outside hx an agent stops when it has answered, so its samples get one pass and no hidden continuation.
fn settings_for(transcript: &Transcript, agent: Agent) -> Settings {
    // A converted history shows these tools, so the model must have them.
    let has_mapped_tools = transcript.format.agent().is_some_and(|writer| writer != agent);
    Settings {
        model: transcript.session.model.clone(),
        tools: has_mapped_tools.then(|| BASIC_TOOLS.map(String::from).into()),
        keep_going: transcript.format == Format::HxTrace,
        ..Settings::default()
    }
}
