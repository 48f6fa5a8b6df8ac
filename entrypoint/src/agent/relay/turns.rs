//! Finds the rounds in an agent's requests. One is over when the main agent asks again, or waits for a message.

use std::io::Read;
use std::time::Duration;

use async_trait::async_trait;
use hx_contract::envelope::Usage;
use hx_contract::patch::Role;
use hx_contract::task::Task;
use hx_contract::{files, vars};
use hx_gateway::{Bytes, Reading, Request, Upstream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::call::{Answered, Call, News};
use super::history::{History, Payload};
use super::messages;
use super::port::{Port, Reply};
use super::program::{Effect, Launch, Opening, Program, Prompt, Purpose, install_dir};
use super::route::{Route, Tariff};
use super::running::Running;
use super::session::{self, SessionCopy, SessionFiles};
use super::wire::{Answer, Block};
use crate::Stop;
use crate::agent::caveats::Caveats;
use crate::agent::retries::Retries;
use crate::agent::secret_files::SecretFiles;
use crate::agent::{AfterRound, Context, Driver, Finish, Happening, Loaded, Round, Spending};
use crate::setup::{AgentEnvironment, ChosenSkills, FirstWords, SkillFolders};

const SESSION_POLL: Duration = Duration::from_millis(20);
const ENDS_THE_TURN: &str = "the turn ends here, so that a message can be added";

/// A request that has not gone out yet.
struct Held {
    request: Request<Bytes>,
    payload: Payload,
    purpose: Purpose,
    reply: Reply,
}

pub struct Relay<P> {
    running: Running<P>,
    port: Port,
    route: Route,
    upstream: Upstream,
    tariff: Tariff,
    history: History,
    caveats: Caveats,
    secret_files: SecretFiles,
    skills: ChosenSkills,
    session: Option<SessionFiles>,
    news: (mpsc::UnboundedSender<News>, mpsc::UnboundedReceiver<News>),
    /// The main agent's latest response, until its round is over, and its report in that round.
    open_round: Option<Answer>,
    report: Option<Finish>,
    /// The request that ended the round that is being judged.
    held: Option<Held>,
    /// A message to give the agent once its turn has ended.
    message: Option<String>,
    was_rejected: bool,
    /// What the session must hold before the agent may be killed.
    marks: Vec<String>,
}

impl<P: Program> Relay<P> {
    /// Refuses what the agent cannot do, before anything is installed or restored.
    pub fn check(inputs: &crate::setup::Inputs) -> Result<(), Stop> {
        if !install_dir(P::AGENT).exists() {
            let (title, name, variable) = (P::AGENT.title(), P::AGENT, vars::AGENT);
            return Err(Stop::bad_input(format!(
                "{variable} is {name}, and this image has no {title}; build one with `hx image build --agent {name}`"
            )));
        }
        P::check(inputs)?;
        Route::read(P::AGENT, inputs).map(drop)
    }

    pub async fn start(
        environment: &AgentEnvironment,
        skills: &SkillFolders,
        cx: &mut Context<'_>,
    ) -> Result<Self, Stop> {
        let (agent, inputs, skills) = (P::AGENT, cx.inputs, skills.choose());
        let route = Route::read(agent, inputs)?;
        let mut port = Port::open().map_err(Stop::while_doing("listen on the loopback"))?;
        let start = |port: &Port, opening| {
            let (provider, model, skills) = (route.provider, route.model.as_deref(), &skills);
            Running::<P>::start(&Launch { agent, provider, inputs, environment, skills, port, model, opening })
        };
        let mut fresh = None;
        if inputs.history().is_some_and(|fork| !fork.fork.keep_prompt) && !inputs.is_dry_run {
            let names: Vec<&str> = skills.winners.iter().map(|(name, _)| name.as_str()).collect();
            fresh = Some(start(&port, Opening::Probe)?.probe(&mut port, &names, cx).await?);
        }
        let cut = inputs.history().map(|fork| fork.read(files::SESSION)).transpose()?;
        let running = start(&port, cut.as_deref().map_or(Opening::New, Opening::Resume))?;
        // All of this happens while the agent loads.
        Ok(Self {
            running,
            port,
            upstream: route.upstream(P::WIRE.protocol(), Duration::from_secs(inputs.settings.timeout_sec))?,
            route,
            tariff: Tariff::default(),
            history: History::new(inputs, fresh)?,
            caveats: Caveats::new(inputs.settings.answering_model.clone()),
            secret_files: SecretFiles::new(inputs, cx.masker),
            skills,
            session: None,
            news: mpsc::unbounded_channel(),
            open_round: None,
            report: None,
            held: None,
            message: None,
            was_rejected: false,
            marks: Vec::new(),
        })
    }

    fn take_request(
        &mut self,
        request: Request<Bytes>,
        reply: Reply,
        cx: &mut Context,
    ) -> Result<Vec<Happening>, Stop> {
        let Some(mut payload) = Payload::parse(P::WIRE, request.body()) else {
            reply.refuse("the request holds no conversation");
            return Ok(Vec::new());
        };
        self.secret_files.after_tool();
        payload.mask(P::WIRE, cx.masker);
        if request.uri().path() != P::WIRE.protocol().response_path() {
            tokio::spawn(super::call::pass_on(
                self.upstream.clone(),
                request.map(|_| payload.into_bytes().into()),
                reply,
            ));
            return Ok(Vec::new());
        }
        let purpose = self.running.program.purpose(request.headers());
        let held = Held { request, payload, purpose, reply };
        if purpose == Purpose::Aside {
            self.send(held, cx)?;
            return Ok(vec![Happening::Aside]);
        }
        if self.message.is_some() {
            held.reply.refuse(ENDS_THE_TURN);
            return Ok(Vec::new());
        }
        let Some(answer) = self.open_round.take_if(|answer| ends_round::<P>(&held, answer)) else {
            return self.send(held, cx).map(|()| Vec::new());
        };
        let results = P::WIRE.results(&held.payload.items);
        for block in &answer.blocks {
            if let Block::Call { id, name, .. } = block
                && let Some(result) = results.iter().rfind(|result| result.call_id == id)
            {
                messages::result(cx.trace, result, name);
            }
        }
        self.held = Some(held);
        Ok(vec![self.end_round(&answer, None)])
    }

    fn end_round(&mut self, answer: &Answer, final_answer: Option<String>) -> Happening {
        if answer.blocks.is_empty() {
            return Happening::Round(Round { ids: Vec::new(), final_answer, finish: None, is_turn: false });
        }
        self.marks = P::marks(answer);
        let ids = [answer.id.as_str()].into_iter().chain(answer.call_ids()).map(str::to_owned).collect();
        Happening::Round(Round { ids, final_answer, finish: self.report.take(), is_turn: true })
    }

    fn send(&mut self, held: Held, cx: &mut Context) -> Result<(), Stop> {
        let Held { request, mut payload, purpose, reply } = held;
        if purpose != Purpose::Aside {
            self.history.rewrite::<P>(&mut payload, purpose, cx)?;
        }
        let call = Call {
            wire: P::WIRE,
            upstream: self.upstream.clone(),
            model: payload.model(),
            request: request.map(|_| payload.into_bytes().into()),
            purpose,
            turn: cx.turn,
            is_in_a_fork: cx.inputs.history().is_some(),
            max_retries: cx.inputs.settings.max_retries,
            retries: Retries::new(cx.deadline, false),
            news: self.news.0.clone(),
        };
        tokio::spawn(call.run(reply));
        Ok(())
    }

    fn take_news(&mut self, news: News, cx: &mut Context) -> Result<Vec<Happening>, Stop> {
        match news {
            News::Requested => cx.watch.requested(Instant::now()),
            News::Heard => cx.hear(),
            News::ToTrace(event) => cx.trace.event(event),
            News::DroppedThinking => {
                self.history.drop_recorded_thinking(P::WIRE);
                let detail = "The provider did not accept the thinking from before the anchor, so it was left out.";
                self.caveats.trace_once(detail.into(), cx.trace);
            }
            News::Failed { reading, model, is_providers_fault } => {
                if is_providers_fault {
                    cx.watch.failed()
                } else {
                    cx.watch.answered(Instant::now())
                }
                if reading.usage.total_tokens > 0 {
                    return Ok(vec![Happening::Spent(self.spending(&reading, &model, false))]);
                }
            }
            News::Answered(answered) => return Ok(vec![Happening::Spent(self.deliver(*answered, cx))]),
            News::Rejected(stop) => {
                self.was_rejected = true;
                return Ok(vec![Happening::CallFailed(stop)]);
            }
            News::GaveUp(stop) => return Err(stop),
        }
        Ok(Vec::new())
    }

    fn deliver(&mut self, answered: Answered, cx: &mut Context) -> Spending {
        let Answered { purpose, answer, mut reading, model, request_bytes, response, reply } = answered;
        cx.watch.answered(Instant::now());
        let is_estimate = reading.usage.total_tokens == 0;
        if is_estimate {
            let answer_bytes = format!("{:?}", answer.blocks).len();
            reading.usage = Usage::new(Spending::tokens_in(request_bytes), Spending::tokens_in(answer_bytes), 0, 0);
        }
        let spending = self.spending(&reading, &model, is_estimate);
        for block in &answer.blocks {
            if let Block::Call { arguments, .. } = block {
                self.secret_files.before_tools(&arguments.to_string());
            }
        }
        match (reply.send(response), purpose) {
            (false, _) | (_, Purpose::Aside) => {}
            (true, Purpose::Compaction) => messages::compaction(cx.trace, &answer.text()),
            (true, Purpose::Turn) => {
                if self.route.answers_under(&model) {
                    self.caveats.answering_model = Some(model.clone());
                }
                self.caveats.check(reading.model.as_deref().unwrap_or(&model), answer.dropped_thinking, cx.trace);
                let speaker = (self.route.provider_name(), model.as_str());
                if !answer.blocks.is_empty() {
                    messages::response(cx.trace, &answer, speaker, spending.usage, spending.cost_usd);
                }
                // An agent may leave a response with neither words nor calls out of its conversation.
                if answer.call_ids().next().is_some() || !answer.text().trim().is_empty() {
                    self.history.note_live_response();
                }
                self.was_rejected = false;
                self.open_round = Some(answer);
            }
        }
        spending
    }

    fn spending(&self, reading: &Reading, model: &str, is_estimate: bool) -> Spending {
        let cost_usd = self.tariff.of(model).map_or(0.0, |price| price.cost_usd(reading));
        Spending { usage: reading.usage, cost_usd, is_estimate }
    }

    fn take_effect(&mut self, effect: Effect, cx: &mut Context) -> Result<Vec<Happening>, Stop> {
        match effect {
            Effect::Reported { call_id, report } => {
                // A subagent cannot end the run.
                let mut calls = self.open_round.iter().flat_map(Answer::call_ids);
                if call_id.is_none_or(|id| calls.any(|call| call == id)) {
                    self.report = Some(report);
                }
            }
            Effect::Idle(error) => match (self.message.take(), self.open_round.take()) {
                (Some(message), _) => self.go_on(&message, cx),
                (None, Some(answer)) => return Ok(vec![self.end_round(&answer, Some(answer.text()))]),
                (None, None) if self.was_rejected => return Ok(vec![Happening::Settled]),
                (None, None) => return Err(Running::<P>::gave_up(error)),
            },
            Effect::Send(_) | Effect::Warn(_) | Effect::Ready(_) => {}
        }
        Ok(Vec::new())
    }

    fn go_on(&mut self, message: &str, cx: &mut Context) {
        messages::go_on(cx.trace, message);
        self.running.say(Prompt::Text(message));
    }
}

/// An agent may summarise an earlier part of its conversation while its tools are still at work.
fn ends_round<P: Program>(held: &Held, answer: &Answer) -> bool {
    let results = P::WIRE.results(&held.payload.items);
    let has_result = |id| results.iter().any(|result| result.call_id == id);
    held.purpose == Purpose::Turn || answer.call_ids().next().is_some() && answer.call_ids().all(has_result)
}

#[async_trait(?Send)]
impl<P: Program> Driver for Relay<P> {
    async fn greet(&mut self, cx: &mut Context<'_>) -> Result<Loaded, Stop> {
        let ready = self.running.until_ready(cx).await?;
        self.tariff = Tariff::read(&self.route, cx.inputs, &ready.model);
        self.session = Some(ready.session.clone());
        let skills = self.skills.winners.iter().filter(|(_, file)| !ready.rejected_skills.contains(file));
        Ok(Loaded {
            version: ready.version,
            model: Ok(self.route.name_of(&ready.model)),
            has_price: self.tariff.is_known(),
            skills: skills.cloned().collect(),
            session: Some(SessionCopy::new(ready.session, &cx.inputs.output, cx.masker)),
        })
    }

    fn begin(&mut self, cx: &mut Context) {
        match cx.inputs.first_words() {
            FirstWords::Task(task) => {
                let (Task::Workflow(text) | Task::Direct { text, .. }) = task;
                messages::task(cx.trace, text);
                self.running.say(if matches!(task, Task::Workflow(_)) {
                    Prompt::Workflow(text)
                } else {
                    Prompt::Text(text)
                });
            }
            // The agent gets them too, or they would be lost to a compaction.
            FirstWords::History(fork) => {
                let told = fork.added.iter().filter(|(role, _)| *role == Role::User);
                self.running.say(Prompt::Resume(&told.map(|(_, text)| text.as_str()).collect::<Vec<_>>()));
            }
        }
    }

    async fn listen(&mut self, cx: &mut Context<'_>) -> Result<Vec<Happening>, Stop> {
        tokio::select! {
            biased;
            Some(news) = self.news.1.recv() => self.take_news(news, cx),
            effect = self.running.next(cx) => self.take_effect(effect?, cx),
            Some((request, reply)) = self.port.next() => self.take_request(request, reply, cx),
        }
    }

    fn conclude_round(&mut self, verdict: AfterRound, cx: &mut Context) -> Result<(), Stop> {
        self.running.process.forget_kills();
        match (verdict, self.held.take()) {
            (AfterRound::Stop, Some(held)) if held.purpose == Purpose::Turn => {
                self.history.record_unsent::<P>(held.payload, cx);
            }
            (AfterRound::Stop, _) | (AfterRound::Proceed(None), None) => {}
            (AfterRound::Proceed(None), Some(held)) => self.send(held, cx)?,
            (AfterRound::Proceed(Some(message)), None) => self.go_on(&message, cx),
            // Neither agent takes a message between a tool's result and the next request.
            (AfterRound::Proceed(Some(message)), Some(held)) => {
                self.message = Some(message);
                held.reply.refuse(ENDS_THE_TURN);
            }
        }
        Ok(())
    }

    async fn close(&mut self, _: &mut Context<'_>) {
        let Some(files) = self.session.as_ref().filter(|_| !self.marks.is_empty()) else { return };
        loop {
            let mut bytes = Vec::new();
            let _ = session::open(&files.main).and_then(|mut file| file.read_to_end(&mut bytes));
            let has = |mark: &String| memchr::memmem::find(&bytes, mark.as_bytes()).is_some();
            if bytes.ends_with(b"\n") && self.marks.iter().all(has) {
                return;
            }
            sleep(SESSION_POLL).await;
        }
    }

    fn answering_model(&self) -> Option<String> {
        self.caveats.answering_model.clone().filter(|model| !self.route.answers_under(model))
    }
}
