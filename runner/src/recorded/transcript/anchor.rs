//! Turns `turn:N` or a message id into a turn.

use hx_contract::patch::Patch;
use serde::{Deserialize, Serialize};

use super::{Lane, Step, Transcript};
use crate::error::{Error, Result};

/// The moment just before response `turn + 1`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Anchor {
    pub turn: u64,
    /// The id of that turn's response. `turn:0` has none.
    pub id: Option<String>,
    /// Says that the anchor is not exactly where the user pointed.
    #[serde(skip)]
    pub note: Option<String>,
}

impl Transcript {
    pub fn anchor(&self, text: &str) -> Result<Anchor> {
        let text = text.trim().to_ascii_lowercase();
        let last = self.last_turn();
        let range = format!("use turn:0 to turn:{last}, or a message id; `hx view` shows them");
        if let Some(number) = text.strip_prefix("turn:") {
            let turn = number
                .trim()
                .parse()
                .map_err(|_| Error::usage(format!("{text} is not a turn or a message id")).hint(&range))?;
            if turn > last {
                return Err(Error::usage(format!("turn:{turn} is past the end: there are {last} turns")).hint(range));
            }
            return Ok(self.anchor_at(turn));
        }

        let starts_with_text = |id: &str| id.get(..text.len()).is_some_and(|start| start.eq_ignore_ascii_case(&text));
        let ids = self.steps.iter().flat_map(|step| step.all_ids().map(move |id| (id, step)));
        let mut matches: Vec<(&str, &Step)> = ids.filter(|(id, _)| !text.is_empty() && starts_with_text(id)).collect();
        if matches.iter().any(|(id, _)| id.len() == text.len()) {
            matches.retain(|(id, _)| id.len() == text.len());
        }
        matches.dedup_by(|a, b| std::ptr::eq(a.1, b.1));
        match matches[..] {
            [] => Err(Error::usage(format!("no message has the id {text}")).hint(range)),
            [(id, step)] if step.lane == Lane::Main => {
                let is_inside = step.response().is_some_and(|response| !response.calls.is_empty());
                let note = is_inside
                    .then(|| format!("{id} is inside turn {0}, so the anchor is its end, turn:{0}", step.turn));
                Ok(Anchor { note, ..self.anchor_at(step.turn) })
            }
            [(id, _)] => Err(Error::usage(format!("{id} is not on the main line of history")).hint(range)),
            _ => {
                let listed: Vec<_> =
                    matches.iter().take(10).map(|(id, step)| format!("{id} (turn:{})", step.turn)).collect();
                Err(Error::usage(format!("{text} matches {} messages: {}", matches.len(), listed.join(", ")))
                    .hint("give more of the id, or turn:N"))
            }
        }
    }

    /// The anchor that a patch and a flag agree on, or `turn:0` if there is neither. It says if that moved.
    pub fn anchor_for(&self, patch: Option<&Patch>, flag: Option<&str>) -> Result<Anchor> {
        let resolve = |text: Option<&str>| text.map(|text| self.anchor(text)).transpose();
        let anchor = match (resolve(patch.and_then(|patch| patch.anchor.as_deref()))?, resolve(flag)?) {
            (Some(own), Some(given)) if own.turn != given.turn => {
                return Err(Error::usage(format!(
                    "the patch is for turn:{} and --anchor is turn:{}",
                    own.turn, given.turn
                ))
                .hint("make them agree, or give one"));
            }
            (None, None) if patch.is_some() => {
                return Err(Error::usage("the patch names no anchor")
                    .hint("give --anchor turn:N, or put `anchor: turn:N` above its `---`"));
            }
            (own, given) => own.or(given).unwrap_or_else(|| self.anchor_at(0)),
        };
        anchor.note.iter().for_each(|note| tracing::info!("{note}"));
        Ok(anchor)
    }

    pub fn anchor_at(&self, turn: u64) -> Anchor {
        let step = self.line(false).into_iter().find(|step| step.turn == turn && step.response().is_some());
        Anchor { turn, id: step.map(|step| step.id().to_owned()).filter(|id| !id.is_empty()), note: None }
    }
}

impl Step {
    fn all_ids(&self) -> impl Iterator<Item = &str> {
        let calls = self.response().into_iter().flat_map(|response| &response.calls);
        self.ids.split_whitespace().chain(calls.map(|call| &*call.id))
    }
}
