//! Puts today's instruction files and skills where a recorded conversation has the old ones. On its own, an agent
//! that resumes would leave the old text standing and add the new one last, where it weighs far more.

use std::ops::Range;

use serde_json::Value;

use super::wire::{Wire, blocks_mut, texts};

/// Something that an agent builds from files and puts into the conversation.
pub struct Part {
    /// Where it is in the text of a block.
    pub find: fn(&str) -> Option<Range<usize>>,
    /// Whether a conversation that lacks it gets it.
    pub is_in_every_run: bool,
}

/// For a part that is a block of its own.
pub fn whole_if(text: &str, is_it: bool) -> Option<Range<usize>> {
    is_it.then_some(0..text.len())
}

/// `fresh` is the first request of a new conversation on today's files.
pub fn renew(wire: &dyn Wire, parts: &[Part], items: &mut Vec<Value>, fresh: &[Value]) {
    for part in parts {
        let mut new_text = fresh.iter().flat_map(texts).find_map(|text| Some(&text[(part.find)(text)?]));
        let opening = items.iter().position(|item| wire.is_models(item)).unwrap_or(items.len());
        let mut index = 0;
        items.retain_mut(|item| {
            index += 1;
            if wire.is_models(item) || !texts(item).any(|text| (part.find)(text).is_some()) {
                return true;
            }
            let Some(blocks) = blocks_mut(wire, item) else { return true };
            // Later copies only tell of changes, and go.
            blocks.retain_mut(|block| replace(part, block, || new_text.take_if(|_| index <= opening)));
            !blocks.is_empty()
        });
        let first_message = items.iter_mut().find(|item| item["role"] == "user");
        if let Some(text) = new_text.filter(|_| part.is_in_every_run)
            && let Some(blocks) = first_message.and_then(|item| blocks_mut(wire, item))
        {
            blocks.insert(0, wire.text_block(text));
        }
    }
}

/// Takes out what the agent added on resuming, where the conversation has that part from before.
pub fn keep(wire: &dyn Wire, parts: &[Part], items: &mut Vec<Value>) {
    let Some(last_response) = items.iter().rposition(|item| wire.is_models(item)) else {
        let first_copies = items.clone();
        return renew(wire, parts, items, &first_copies);
    };
    let mut tail = items.split_off(last_response + 1);
    let is_held = |part: &&Part| items.iter().flat_map(texts).any(|text| (part.find)(text).is_some());
    for part in parts.iter().filter(is_held) {
        renew(wire, std::slice::from_ref(part), &mut tail, &[]);
    }
    items.append(&mut tail);
}

/// False if nothing is left of the block.
fn replace<'a>(part: &Part, block: &mut Value, mut new_text: impl FnMut() -> Option<&'a str>) -> bool {
    let Some(Value::String(text)) = block.get_mut("text") else { return true };
    let mut done = 0;
    while let Some(found) = (part.find)(&text[done..]) {
        let new_text = new_text().unwrap_or_default();
        text.replace_range(done + found.start..done + found.end, new_text);
        done += found.start + new_text.len();
    }
    !text.trim().is_empty()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::agent::relay::wire::Anthropic;

    const RULES: Part = Part { find: |text| Some(text.find('<')?..text.find('>')? + 1), is_in_every_run: true };

    /// Messages are separated by `/` and blocks by `,`. A message that starts with `!` is the model's.
    fn conversation(text: &str) -> Vec<Value> {
        let message = |text: &str| {
            let blocks: Vec<Value> = text.split(',').map(|text| Anthropic.text_block(text)).collect();
            json!({"role": if text.starts_with('!') { "assistant" } else { "user" }, "content": blocks})
        };
        text.split('/').map(message).collect()
    }

    #[test]
    fn new_text_stands_once_and_where_the_old_one_stood() {
        for (recorded, fresh, expected) in [
            ("a <old> b,task/!<quote>/result", "<new>,x", "a <new> b,task/!<quote>/result"),
            ("<old>,task/!ok/result,<changed>/<again>", "<new>,x", "<new>,task/!ok/result"),
            ("<old> and <changed>,task", "<new>,x", "<new> and ,task"),
            ("task/!ok/result,<added>", "<new>,x", "<new>,task/!ok/result"),
            ("<old>,task", "x", "task"),
        ] {
            let mut items = conversation(recorded);
            renew(&Anthropic, &[RULES], &mut items, &conversation(fresh));
            assert_eq!(items, conversation(expected), "{recorded}");
        }
    }
}
