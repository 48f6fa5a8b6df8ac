//! An agent program that runs, with its protocol attached.

use std::collections::VecDeque;
use std::process::ExitStatus;

use hx_contract::envelope::StopReason;
use hx_contract::json;
use serde_json::Value;

use super::history::Payload;
use super::port::Port;
use super::program::{Effect, Launch, Program, Prompt, Purpose, Ready, WORKFLOW};
use crate::Stop;
use crate::agent::Context;
use crate::agent::process::{Heard, Process};

pub struct Running<P> {
    pub program: P,
    pub process: Process,
    effects: VecDeque<Effect>,
}

impl<P: Program> Running<P> {
    pub fn start(launch: &Launch) -> Result<Self, Stop> {
        let prepared = launch.make_home().and_then(|()| P::prepare(launch));
        let (program, command, effects) = prepared.map_err(Stop::while_doing("write the agent's settings"))?;
        Ok(Self { program, process: Process::start(P::AGENT, command)?, effects: effects.into() })
    }

    pub fn say(&mut self, prompt: Prompt) {
        self.process.send(&self.program.say(prompt));
    }

    /// The next effect that is the relay's business. It can be cancelled without loss.
    pub async fn next(&mut self, cx: &mut Context<'_>) -> Result<Effect, Stop> {
        loop {
            match self.effects.pop_front() {
                Some(Effect::Send(record)) => self.process.send(&record),
                Some(Effect::Warn(detail)) => cx.trace.warn(detail),
                Some(effect) => return Ok(effect),
                None => match self.process.next().await {
                    Heard::Exited(status) => return Err(self.explain_exit(status)),
                    Heard::Stderr(line) if P::is_noise(&line) => {}
                    Heard::Stderr(line) => self.process.stray(&line, cx),
                    Heard::Stdout(mut bytes) => {
                        let line = json::mend(&mut bytes);
                        match serde_json::from_str::<Value>(line) {
                            Ok(record) => self.effects.extend(self.program.hear(&record)?),
                            Err(_) => self.process.stray(line, cx),
                        }
                    }
                },
            }
        }
    }

    pub async fn until_ready(&mut self, cx: &mut Context<'_>) -> Result<Ready, Stop> {
        loop {
            match self.next(cx).await? {
                Effect::Ready(ready) => return Ok(ready),
                Effect::Idle(error) => return Err(Self::gave_up(error)),
                _ => {}
            }
        }
    }

    pub fn gave_up(error: Option<String>) -> Stop {
        let msg = format!("{} stopped in the middle of the run. {}", P::AGENT.title(), error.unwrap_or_default());
        Stop::new(StopReason::SystemError, msg)
    }

    fn explain_exit(&self, status: Option<ExitStatus>) -> Stop {
        let msg = format!("{} exited early. {}", P::AGENT.title(), self.process.last_words(status));
        self.process.killed(status).unwrap_or(Stop::new(StopReason::SystemError, msg))
    }

    /// The conversation that a new run would open with. That request is never sent on.
    pub async fn probe(mut self, port: &mut Port, skills: &[&str], cx: &mut Context<'_>) -> Result<Vec<Value>, Stop> {
        self.until_ready(cx).await?;
        self.say(if skills.contains(&WORKFLOW) { Prompt::Workflow("") } else { Prompt::Text("Go.") });
        loop {
            tokio::select! {
                effect = self.next(cx) => if let Effect::Idle(error) = effect? {
                    return Err(Self::gave_up(error));
                },
                Some((request, reply)) = port.next() => {
                    let is_turn = self.program.purpose(request.headers()) == Purpose::Turn;
                    let Some(mut payload) = Payload::parse(P::WIRE, request.body()).filter(|_| is_turn) else {
                        reply.refuse("the run has not begun");
                        continue;
                    };
                    self.process.kill().await;
                    payload.mask(P::WIRE, cx.masker);
                    return Ok(payload.items);
                }
            }
        }
    }
}
