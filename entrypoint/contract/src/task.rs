//! The requirement, and its `/loop [--max N] [--minutes N] [--] <task>` form.

use crate::BadInput;

pub const MAX_REQUIREMENT_BYTES: u64 = 32 << 20;
pub const MAX_LOOP_MINUTES: u64 = 120;
const MAX_LOOP_ROUNDS: u64 = 100;
const USAGE: &str = "the form is /loop [--max N] [--minutes N] [--] <task>";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Task {
    /// Goes through the `hxflow` skill.
    Workflow(String),
    /// Goes to the model as it is.
    Direct { text: String, max_rounds: Option<u64>, minutes: Option<u64> },
}

impl Task {
    pub fn parse(requirement: &str) -> Result<Self, BadInput> {
        let requirement = requirement.trim_start_matches('\u{feff}').trim();
        match split_word(requirement) {
            ("", _) => Err(BadInput("the requirement is empty; describe the task".into())),
            ("/loop", rest) => parse_loop(rest),
            _ => Ok(Self::Workflow(requirement.to_owned())),
        }
    }
}

fn split_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}

fn parse_loop(mut rest: &str) -> Result<Task, BadInput> {
    let instead = match rest.to_ascii_lowercase().as_str() {
        "status" => Some("hx run status ID"),
        "stop" => Some("hx run cancel ID"),
        "test" => Some("hx doctor"),
        "help" => Some("hx agent run --help"),
        _ => None,
    };
    if let Some(command) = instead {
        return Err(BadInput(format!("/loop {rest} is not a task; use `{command}`")));
    }
    let (mut max_rounds, mut minutes) = (None, None);
    loop {
        let (option, after) = split_word(rest);
        let (slot, limit) = match option {
            "--max" => (&mut max_rounds, MAX_LOOP_ROUNDS),
            "--minutes" => (&mut minutes, MAX_LOOP_MINUTES),
            "--" => {
                rest = after;
                break;
            }
            _ if option.starts_with("--") => return Err(BadInput(format!("/loop has no option {option}; {USAGE}"))),
            _ => {
                if let Some(late) = rest.split_whitespace().find(|word| matches!(*word, "--max" | "--minutes")) {
                    return Err(BadInput(format!(
                        "/loop takes {late} before the task; put -- before a task that mentions it"
                    )));
                }
                break;
            }
        };
        let (value, after) = split_word(after);
        let number = value.parse().ok().filter(|number| (1..=limit).contains(number));
        let number = number.ok_or_else(|| BadInput(format!("/loop {option} takes 1 to {limit}, not {value:?}")))?;
        if slot.replace(number).is_some() {
            return Err(BadInput(format!("/loop has {option} twice; give it once")));
        }
        rest = after;
    }
    if rest.is_empty() {
        return Err(BadInput(format!("/loop has no task; {USAGE}")));
    }
    Ok(Task::Direct { text: rest.to_owned(), max_rounds, minutes })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_come_before_the_task() {
        let direct = |text: &str, max_rounds, minutes| Task::Direct { text: text.into(), max_rounds, minutes };
        for (requirement, task) in [
            ("/loop fix it", direct("fix it", None, None)),
            ("\u{feff} /loop\r\n--minutes 120  --max 1 fix\nit\r\n", direct("fix\nit", Some(1), Some(120))),
            ("/loop -- --max is broken", direct("--max is broken", None, None)),
            ("/loop -- status", direct("status", None, None)),
            ("/loop test the parser", direct("test the parser", None, None)),
            ("/looping is slow", Task::Workflow("/looping is slow".into())),
        ] {
            assert_eq!(Task::parse(requirement), Ok(task));
        }
    }

    #[test]
    fn anything_else_is_refused_with_its_cause() {
        for (requirement, cause) in [
            (" \n", "empty"),
            ("/loop", "no task"),
            ("/loop --max 3 --", "no task"),
            ("/loop --max 0 x", "1 to 100"),
            ("/loop --max 101 x", "1 to 100"),
            ("/loop --minutes 121 x", "1 to 120"),
            ("/loop --max 2 --max 3 x", "twice"),
            ("/loop --fast x", "no option --fast"),
            ("/loop x --max 3", "before the task"),
            ("/loop status", "hx run status"),
            ("/loop STOP", "hx run cancel"),
            ("/loop test", "hx doctor"),
            ("/loop help", "--help"),
        ] {
            let error = Task::parse(requirement).unwrap_err();
            assert!(error.0.contains(cause), "{requirement}: {error}");
        }
    }
}
