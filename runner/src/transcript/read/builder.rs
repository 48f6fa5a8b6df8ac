//! Collects steps and the links between records, and then finds the main line of history.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::transcript::blob::Place;
use crate::transcript::{Blob, Call, CallResult, Format, Lane, Response, Session, Step, StepKind, Transcript};

const MAX_WARNINGS: usize = 100;

/// Ids are kept as hashes, since a long transcript has hundreds of thousands.
pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub enum Parent<'a> {
    Root,
    Previous,
    Id(&'a str),
}

enum Link {
    Root,
    Previous,
    Node(usize),
    /// Not seen yet: later in the file, or missing.
    Unseen(u64),
}

/// A record in the chain of parents.
struct Node {
    link: Link,
    step: Option<usize>,
    entry: Option<Blob>,
    is_subagent: bool,
}

#[derive(Default)]
pub struct Builder {
    pub session: Session,
    pub steps: Vec<Step>,
    nodes: Vec<Node>,
    node_of_id: HashMap<u64, usize>,
    /// The latest call with each id, as a step and a place in it. Some providers reuse ids.
    call_of_id: HashMap<u64, (usize, usize)>,
    call_count: usize,
    warnings: Vec<String>,
    more_warnings: usize,
}

impl Builder {
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn warn(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(warning);
        } else {
            self.more_warnings += 1;
        }
    }

    pub fn add_step(&mut self, kind: StepKind, is_subagent: bool) -> usize {
        let lane = if is_subagent { Lane::Subagent } else { Lane::Abandoned };
        self.steps.push(Step { ids: String::new(), lane, turn: 0, kind });
        self.steps.len() - 1
    }

    /// Adds a step that simply follows the one before.
    pub fn append(&mut self, id: Option<&str>, kind: StepKind, is_subagent: bool) -> usize {
        let step = self.add_step(kind, is_subagent);
        self.link(id, Parent::Previous, Some(step), None, is_subagent);
        step
    }

    pub fn link(
        &mut self,
        id: Option<&str>,
        parent: Parent,
        step: Option<usize>,
        entry: Option<Blob>,
        is_subagent: bool,
    ) {
        // A repeated id means its nearest earlier holder.
        let link = match parent {
            Parent::Root => Link::Root,
            Parent::Previous => Link::Previous,
            Parent::Id(id) => self.node_of_id.get(&hash(id)).map_or(Link::Unseen(hash(id)), |node| Link::Node(*node)),
        };
        if let Some(id) = id {
            self.node_of_id.insert(hash(id), self.nodes.len());
            step.into_iter().for_each(|step| self.add_id(step, id));
        }
        self.nodes.push(Node { link, step, entry, is_subagent });
    }

    pub fn add_id(&mut self, step: usize, id: &str) {
        let ids = &mut self.steps[step].ids;
        ids.reserve_exact(id.len() + 1);
        ids.extend((!ids.is_empty()).then_some(' '));
        ids.push_str(id);
    }

    /// The first step at or after the record with this id, or at this place in the file.
    pub fn step_from(&self, id: Option<&str>, index: Option<usize>) -> Option<usize> {
        let node = id.and_then(|id| self.node_of_id.get(&hash(id)).copied()).or(index)?;
        self.nodes.get(node..)?.iter().find_map(|node| node.step)
    }

    pub fn response(&mut self, step: usize) -> Option<&mut Response> {
        match &mut self.steps[step].kind {
            StepKind::Response(response) => Some(response),
            _ => None,
        }
    }

    /// A call that has no id gets one from its place.
    pub fn add_call(&mut self, step: usize, id: Option<&str>, name: &str, place: &Place, input: Option<&str>) {
        let order = self.call_count;
        self.call_count += 1;
        let id: Box<str> = id.map_or_else(|| format!("call-{}", order + 1).into(), Into::into);
        let (key, input) =
            (call_key(name, input.unwrap_or("null")), input.map(|it| place.blob(it)).unwrap_or_default());
        let id_hash = hash(&*id);
        let Some(response) = self.response(step) else { return };
        let index = response.calls.len();
        // Most responses have one call, and room for four would double the memory of a long transcript.
        response.calls.reserve_exact(usize::from(index == 0));
        response.calls.push(Call { id, name: name.into(), input, key, order, result: None });
        self.call_of_id.insert(id_hash, (step, index));
    }

    /// The call with this id, and its step.
    pub fn call(&mut self, id: &str) -> Option<(usize, &mut Call)> {
        let (step, index) = *self.call_of_id.get(&hash(id))?;
        Some((step, &mut self.response(step)?.calls[index]))
    }

    /// Returns the call's step. The first result wins.
    pub fn add_result(&mut self, id: &str, result: CallResult) -> Option<usize> {
        let (step, call) = self.call(id)?;
        call.result.get_or_insert(result);
        Some(step)
    }

    pub fn finish(mut self, format: Format) -> Transcript {
        let (mut main, mut entries) = (Vec::new(), Vec::new());
        let mut turn = self.session.first_turn;
        let mut is_placed = vec![false; self.steps.len()];
        for node in self.path_to_leaf().into_iter().rev() {
            let Node { step, entry, .. } = &mut self.nodes[node];
            entries.extend(entry.take().map(|entry| (entry, *step)));
            let Some(index) = step.filter(|index| !std::mem::replace(&mut is_placed[*index], true)) else { continue };
            let step = &mut self.steps[index];
            let has_failed = step.response().map(|response| response.has_failed);
            turn = turn.saturating_add((has_failed == Some(false)).into());
            (step.lane, step.turn) = (if has_failed == Some(true) { Lane::Aborted } else { Lane::Main }, turn);
            main.push(index);
        }
        let mut turn = self.session.first_turn;
        for (step, is_placed) in self.steps.iter_mut().zip(is_placed) {
            turn = if is_placed { step.turn } else { turn };
            step.turn = turn;
        }
        self.warnings.extend((self.more_warnings > 0).then(|| format!("and {} more warnings", self.more_warnings)));
        Transcript { format, session: self.session, steps: self.steps, main, entries, warnings: self.warnings }
    }

    /// Walks from the last message to the root. Where a parent is missing or closes a cycle, file order decides.
    fn path_to_leaf(&self) -> Vec<usize> {
        let is_message = |node: &Node| node.step.is_some() || node.entry.is_some();
        // In a subagent's own file, the subagent is the main line.
        let of_subagent = !self.nodes.iter().any(|node| is_message(node) && !node.is_subagent);
        let mut is_closed: Vec<bool> = self.nodes.iter().map(|node| node.is_subagent != of_subagent).collect();
        let mut next = self.nodes.iter().rposition(|node| is_message(node) && node.is_subagent == of_subagent);
        let mut earliest = self.nodes.len();
        let mut path = Vec::new();
        while let Some(node) = next {
            path.push(node);
            is_closed[node] = true;
            earliest = earliest.min(node);
            let parent = match self.nodes[node].link {
                Link::Root => break,
                Link::Previous => None,
                Link::Node(parent) => Some(parent),
                Link::Unseen(id) => self.node_of_id.get(&id).copied(),
            };
            next = parent.filter(|parent| !is_closed[*parent]).or_else(|| (0..earliest).rfind(|it| !is_closed[*it]));
        }
        path
    }
}

fn call_key(name: &str, input: &str) -> u64 {
    fn absorb(value: &Value, hasher: &mut DefaultHasher) {
        std::mem::discriminant(value).hash(hasher);
        match value {
            Value::Object(fields) => {
                let mut fields: Vec<_> = fields.iter().collect();
                fields.sort_unstable_by_key(|(key, _)| *key);
                fields.len().hash(hasher);
                for (key, field) in fields {
                    key.hash(hasher);
                    absorb(field, hasher);
                }
            }
            Value::Array(items) => {
                items.len().hash(hasher);
                items.iter().for_each(|item| absorb(item, hasher));
            }
            // 1 and 1.0 are the same argument.
            Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string().hash(hasher),
            Value::Number(number) => number.to_string().hash(hasher),
            scalar => scalar.hash(hasher),
        }
    }
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    match serde_json::from_str(input) {
        Ok(value) => absorb(&value, &mut hasher),
        Err(_) => input.hash(&mut hasher),
    }
    hasher.finish()
}
