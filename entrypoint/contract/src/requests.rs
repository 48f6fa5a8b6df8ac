//! `requests.jsonl`: the conversation that the model was sent at each turn, for agents whose session does not
//! determine it. A line holds only what the line before it lacks.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::Object;
use crate::{BadInput, Versioned, files, parse_versioned};

#[derive(Serialize, Deserialize)]
struct Line<Items> {
    version: u32,
    turn: u64,
    model: String,
    /// This many items are the first ones of the line before.
    keep: usize,
    items: Items,
}

impl Versioned for Line<Vec<Value>> {
    const VERSION: u32 = 1;
}

/// The conversation in one request, in its provider's own form.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sent {
    pub turn: u64,
    pub model: String,
    pub items: Vec<Value>,
}

impl Sent {
    /// The line, with its line break, that records this request after `previous`.
    pub fn line_after(&self, previous: &Self) -> String {
        let keep = self.items.iter().zip(&previous.items).take_while(|(new, old)| new == old).count();
        let (turn, model, items) = (self.turn, self.model.clone(), &self.items[keep..]);
        let line = Line { version: Line::VERSION, turn, model, keep, items };
        serde_json::to_string(&line).unwrap_or_default() + "\n"
    }

    /// The last request in the file, if it has one.
    pub fn last_in(file: &[u8]) -> Result<Option<Self>, BadInput> {
        let mut last: Option<Self> = None;
        for bytes in lines(file) {
            let line: Line<Vec<Value>> = parse_versioned(files::REQUESTS, bytes)?;
            let mut items = last.map(|sent| sent.items).unwrap_or_default();
            if items.len() < line.keep {
                return Err(BadInput(format!(
                    "{} is damaged: a line before turn {} is gone",
                    files::REQUESTS,
                    line.turn
                )));
            }
            items.truncate(line.keep);
            items.extend(line.items);
            last = Some(Self { turn: line.turn, model: line.model, items });
        }
        Ok(last)
    }
}

/// The file as a fork at `turn` gets it, with nothing from after that anchor.
pub fn cut(file: &[u8], turn: u64) -> Vec<u8> {
    let turn_of = |line: &[u8]| Object::parse(str::from_utf8(line).ok()?)?.get::<u64>("turn");
    let kept = lines(file).take_while(|line| turn_of(line).is_some_and(|its| its <= turn));
    kept.flatten().copied().collect()
}

fn lines(file: &[u8]) -> impl Iterator<Item = &[u8]> {
    crate::json::strip_bom(file).split_inclusive(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_request_comes_back_from_its_cut_and_nothing_later_is_in_it() {
        let conversations = [&["task"][..], &["task", "call", "result"], &["summary"], &["summary", "future"]];
        let sent = conversations.iter().zip(0..).map(|(items, turn)| Sent {
            turn,
            model: "m".into(),
            items: items.iter().map(|item| Value::from(*item)).collect(),
        });
        let sent: Vec<Sent> = [Sent::default()].into_iter().chain(sent).collect();
        let file: String = sent.windows(2).map(|pair| pair[1].line_after(&pair[0])).collect();
        assert_eq!(file.matches("task").count(), 1);
        for request in &sent[1..] {
            let cut = cut(file.as_bytes(), request.turn);
            assert_eq!(Sent::last_in(&cut), Ok(Some(request.clone())));
            assert_eq!(String::from_utf8_lossy(&cut).contains("future"), request.turn == 3);
        }
        let resaved = format!("\u{feff}{}", file.replace('\n', "\r\n\r\n"));
        assert_eq!(Sent::last_in(&cut(resaved.as_bytes(), 1)), Ok(Some(sent[2].clone())));
        let (_, without_first) = file.split_once('\n').unwrap();
        assert!(Sent::last_in(without_first.as_bytes()).unwrap_err().0.contains("damaged"));
    }
}
