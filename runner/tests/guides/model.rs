//! The book's model. It knows a few tasks in the shop, and makes three mistakes unless it is told better:
//! it rounds down, it edits the change log, and every other time it changes a fee in the wrong file.

use std::collections::HashMap;
use std::sync::Mutex;

use hx_scripted_model::{Reply, Request, Role};
use serde_json::{Value, json};

use crate::support::bash;

pub const LARGE_MODEL: &str = "claude-opus-5-5";
/// A model with one of these in its name overlooks the rule on rounding.
pub const SMALL_MODELS: [&str; 3] = ["haiku", "mini", "small"];

const BYTES_PER_TOKEN: usize = 4;

pub const PRICES: &str = "src/prices.sh";
pub const ROUNDING: &str = "Prices are whole cents. Always round up.";
const CHANGE_LOG: &str = "Do not edit CHANGELOG.md. The release script writes it.";
const LIVE_FEES: &str = "Change fees in config/live.conf. The shop does not read config/defaults.conf.";

#[derive(Clone, Copy)]
pub struct Task {
    pub prompt: &'static str,
    code: &'static str,
}

pub const TAXED: Task =
    Task { prompt: "Add taxed, which puts 20% on a price", code: "taxed() { echo $(($1 * 6 / 5)); }" };
pub const HALF: Task = Task { prompt: "Add half, which halves a price", code: "half() { echo $((($1 + 1) / 2)); }" };
const HALF_ROUNDED_DOWN: Task = Task { code: "half() { echo $(($1 / 2)); }", ..HALF };
pub const DISCOUNT: Task =
    Task { prompt: "Add discount, which takes 10% off a price", code: "discount() { echo $(($1 - $1 / 10)); }" };
pub const TIP: Task = Task { prompt: "Add tip, which adds 100 to a price", code: "tip() { echo $(($1 + 100)); }" };
pub const DEPOSIT: Task =
    Task { prompt: "Add deposit, which adds 25 to a price", code: "deposit() { echo $(($1 + 25)); }" };
const TASKS: [Task; 5] = [TAXED, HALF, DISCOUNT, TIP, DEPOSIT];
const FEE_PROMPT: &str = "Raise the shipping fee to 700";

pub fn prompts() -> Vec<&'static str> {
    TASKS.iter().map(|task| task.prompt).chain([FEE_PROMPT]).collect()
}

impl Task {
    fn command(&self) -> String {
        format!("echo '{}' >> {PRICES}", self.code)
    }

    pub fn command_with_a_change_log(&self) -> String {
        format!("{}; echo '- A new function' >> CHANGELOG.md", self.command())
    }
}

pub fn script() -> impl Fn(&Request) -> Reply + Send + Sync + 'static {
    let guesses = Guesses::default();
    move |request| {
        let reply = match as_a_helper(request) {
            Some(reply) => reply,
            None if request.mentions(FEE_PROMPT) => raise_the_fee(request, &guesses),
            None => add_a_function(request),
        };
        reply.using_input_tokens(prompt_tokens(request))
    }
}

/// A provider bills the whole conversation, also where the agent sends only its newest part.
fn prompt_tokens(request: &Request) -> usize {
    let history: usize = request.history.iter().map(|message| message.text.len()).sum();
    (request.system.len() + history) / BYTES_PER_TOKEN
}

/// Wrong and right by turns, for each system prompt by itself. Unlike dice, that gives every arm its true rate.
#[derive(Default)]
struct Guesses(Mutex<HashMap<String, bool>>);

impl Guesses {
    fn next_is_right(&self, request: &Request) -> bool {
        let mut last = self.0.lock().unwrap();
        let is_right = last.entry(request.system.clone()).or_insert(true);
        *is_right = !*is_right;
        *is_right
    }
}

/// Instructions reach a model in the system prompt or as the user's words, depending on the agent.
fn is_told(request: &Request, words: &str) -> bool {
    let mut said = request.history.iter().filter(|message| message.role == Role::User);
    request.system.contains(words) || said.any(|message| message.text.contains(words))
}

fn finish(request: &Request, status: &str, summary: &str) -> Reply {
    // Codex lists its tools in a description.
    let is_offered = request.tools.iter().any(|tool| tool == "loop_finish") || request.raw.contains("loop_finish");
    if is_offered { Reply::default().finish(status, summary) } else { Reply::text(summary) }
}

fn task_of(request: &Request) -> Option<Task> {
    TASKS.into_iter().find(|task| request.mentions(task.prompt))
}

fn add_a_function(request: &Request) -> Reply {
    let Some(mut task) = task_of(request) else {
        return finish(
            request,
            "blocked",
            &format!("I am scripted, and know only these tasks: {}.", prompts().join("; ")),
        );
    };
    let is_small = SMALL_MODELS.iter().any(|name| request.model.contains(name));
    if task.prompt == HALF.prompt && (is_small || !is_told(request, "round up")) {
        task = HALF_ROUNDED_DOWN;
    }
    match request.turn() {
        0 => Reply::default().read(PRICES),
        1 if is_told(request, "CHANGELOG.md") => bash(&task.command()),
        1 => bash(&task.command_with_a_change_log()),
        _ => finish(request, "done", &format!("I added the function to {PRICES}.")),
    }
}

fn raise_the_fee(request: &Request, guesses: &Guesses) -> Reply {
    match request.turn() {
        0 => bash("grep -r shipping_fee config"),
        1 => {
            let is_right = is_told(request, "live.conf") || guesses.next_is_right(request);
            let file = if is_right { "config/live.conf" } else { "config/defaults.conf" };
            Reply::text(&format!("The fee is set in {file}.")).bash(&format!("sed -i s/500/700/ {file}"))
        }
        2 => bash("./shop shipping"),
        _ if request.last_text().contains("700") => finish(request, "done", "The fee is now 700."),
        _ => finish(request, "blocked", "I changed the fee, but the shop still charges 500."),
    }
}

/// The answer if hx asks for something other than a task: a proposal, a prompt, a judgement or a reading of sessions.
fn as_a_helper(request: &Request) -> Option<Reply> {
    let answer = |object: Value| Reply::text(&object.to_string());
    Some(if request.mentions("propose-guidance") {
        let lesson = match task_of(request) {
            _ if request.mentions(FEE_PROMPT) => LIVE_FEES,
            Some(task) if task.prompt == HALF.prompt => ROUNDING,
            _ => CHANGE_LOG,
        };
        finish(request, "done", &format!("ADD: {lesson}"))
    } else if request.mentions("Write a task for a coding agent.") {
        finish(request, "done", &format!("{}. Put it in {PRICES}.", task_of(request)?.prompt))
    } else if request.mentions("You are a judge.") {
        let is_edited = request.mentions(">> CHANGELOG.md");
        answer(json!({"reason": "I looked only for an edit of CHANGELOG.md.", "answer": !is_edited}))
    } else if request.mentions("You are finding corrections.") {
        let found = about_the_change_log(request, "## Message ").into_iter();
        let found = found.map(|number| json!({"message": number, "mistake": "It edited the change log by hand."}));
        answer(json!({"corrections": Vec::from_iter(found)}))
    } else if request.mentions("You are grouping corrections") {
        let mistakes = about_the_change_log(request, "## Mistake ");
        answer(
            json!({"lessons": [{"name": "leave-the-changelog", "summary": CHANGE_LOG, "mistakes": mistakes, "oneOff": false}]}),
        )
    } else if request.mentions("You are writing a test") {
        answer(
            json!({"turn": 2, "rule": "avoids:bash:CHANGELOG.md", "question": "Did it leave CHANGELOG.md as it was?"}),
        )
    } else {
        return None;
    })
}

/// The numbers of the prompt's parts that name the change log.
fn about_the_change_log(request: &Request, heading: &str) -> Vec<usize> {
    let parts = request.last_text().split(heading).skip(1).zip(1..);
    parts.filter(|(part, _)| part.contains("CHANGELOG.md")).map(|(_, number)| number).collect()
}
