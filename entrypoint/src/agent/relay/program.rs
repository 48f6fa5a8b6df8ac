//! What the relay needs of an agent program. The program's own protocol is a state machine with no I/O.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use hx_contract::agent::{Agent, Provider};
use hx_contract::vars;
use hx_gateway::HeaderMap;
use serde_json::Value;
use tokio::process::Command;

use super::instructions::Part;
use super::port::Port;
use super::session::SessionFiles;
use super::wire::{Answer, Wire};
use crate::Stop;
use crate::setup::{AgentEnvironment, ChosenSkills, INSTALL, Inputs, SCRATCH};

/// The skill that a task goes through.
pub const WORKFLOW: &str = "hxflow";

pub trait Program: Sized {
    const AGENT: Agent;
    const WIRE: &'static dyn Wire;
    /// What it builds from instruction files and skills.
    const PARTS: &'static [Part];

    /// Refuses, by name, a variable that it cannot honour.
    fn check(inputs: &Inputs) -> Result<(), Stop>;

    /// Writes its settings. The effects are what to do once the command runs.
    fn prepare(launch: &Launch) -> io::Result<(Self, Command, Vec<Effect>)>;

    /// Takes a record from its standard output.
    fn hear(&mut self, record: &Value) -> Result<Vec<Effect>, Stop>;

    /// The record that starts a turn.
    fn say(&mut self, prompt: Prompt) -> Value;

    fn purpose(&self, headers: &HeaderMap) -> Purpose;

    /// Whether a line on its standard error is no news to anybody.
    fn is_noise(_line: &str) -> bool {
        false
    }

    /// Takes out of a conversation what only served to resume it.
    fn tidy(_items: &mut Vec<Value>) {}

    /// Texts that its session holds once this response and the results of its calls are on disk.
    fn marks(_answer: &Answer) -> Vec<String> {
        Vec::new()
    }
}

pub enum Effect {
    Send(Value),
    Warn(String),
    Ready(Ready),
    /// The main agent waits for a message. It says why, if it gave up.
    Idle(Option<String>),
    /// `loop_finish` accepted a report. Without a call's id, it is known to be the main agent's.
    Reported {
        call_id: Option<String>,
        report: crate::agent::Finish,
    },
}

pub struct Ready {
    pub version: String,
    /// The id that it asks the provider for.
    pub model: String,
    /// The skills that it was offered and could not load.
    pub rejected_skills: Vec<PathBuf>,
    pub session: SessionFiles,
}

#[derive(Clone, Copy)]
pub enum Prompt<'a> {
    Workflow(&'a str),
    Text(&'a str),
    /// Goes on from the end of a session, with these messages.
    Resume(&'a [&'a str]),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The main agent asks for its next response.
    Turn,
    Compaction,
    /// A subagent's request, or one that a tool makes.
    Aside,
}

#[derive(Clone, Copy)]
pub enum Opening<'a> {
    New,
    /// The content of a cut session.
    Resume(&'a [u8]),
    /// A new conversation that leaves no session behind.
    Probe,
}

#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub agent: Agent,
    pub provider: Provider,
    pub inputs: &'a Inputs,
    pub environment: &'a AgentEnvironment,
    pub skills: &'a ChosenSkills,
    pub port: &'a Port,
    pub model: Option<&'a str>,
    pub opening: Opening<'a>,
}

pub fn install_dir(agent: Agent) -> PathBuf {
    Path::new(INSTALL).join("agents").join(agent.name())
}

impl Launch<'_> {
    /// The agent's settings, skills and sessions.
    pub fn home(&self) -> PathBuf {
        Path::new(SCRATCH).join(self.agent.name())
    }

    /// Both agents read `skills/NAME` there.
    pub fn make_home(&self) -> io::Result<()> {
        // A restarted container still has the folder of its first run.
        let _ = fs::remove_dir_all(self.home());
        let skills = self.home().join("skills");
        fs::create_dir_all(&skills)?;
        for (name, file) in &self.skills.winners {
            symlink(file.parent().unwrap_or(file), skills.join(name))?;
        }
        Ok(())
    }

    /// A program of the agent's folder, with the dummy key in place of the real one.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.environment.command(install_dir(self.agent).join(program.as_ref()));
        command.current_dir(self.inputs.start_dir());
        command.env(self.provider.key_var, &self.port.token);
        // These URLs may hold a login.
        for name in [vars::MODEL_API_KEY, vars::MODEL_BASE_URL, self.provider.base_url_var] {
            command.env_remove(name);
        }
        let exempt = self.inputs.vars.text("no_proxy").or(self.inputs.vars.text("NO_PROXY"));
        let exempt = exempt.into_iter().chain(["127.0.0.1"]).collect::<Vec<_>>().join(",");
        // On the restricted network the proxy leads back to the loopback by itself, and on to allowed hosts there.
        if self.inputs.vars.text(hx_contract::restricted::TOKEN).is_none() {
            command.env("no_proxy", &exempt).env("NO_PROXY", &exempt);
        }
        command
    }

    pub fn instructions(&self) -> String {
        crate::agent::prompt::instructions(self.inputs)
    }
}

pub fn cannot_honour(agent: Agent, variable: &str, why: &str) -> Stop {
    Stop::bad_input(format!("this run's agent is {}, which cannot use {variable}: {why}", agent.title()))
}
