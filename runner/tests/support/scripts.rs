//! Models that several suites share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hx_scripted_model::{Reply, Request, Server};

use super::{bash, done, serve};

pub const GUIDANCE: &str = "Use new.yaml.";
/// The flags that add the guidance where `follow_guidance` decides.
pub const PATCH: &str = "--anchor turn:1 --message 'Use new.yaml.'";
pub const CHECK: &str = "--check 'grep 30 new.yaml'";

/// Writes old.yaml in its second turn, or new.yaml if it was told to.
pub fn follow_guidance(request: &Request) -> Reply {
    match request.turn() {
        0 => Reply::text("First a note.").bash("echo before the anchor > note.txt"),
        _ if request.mentions(GUIDANCE) => bash("echo 30 > new.yaml").finish("done", "Wrote new.yaml."),
        _ => bash("echo 30 > old.yaml").finish("done", "Wrote old.yaml."),
    }
}

/// Writes new.yaml if its system prompt has the guidance, and takes no notice of a note.
pub fn follow_instructions(request: &Request) -> Reply {
    let name = if request.system.contains(GUIDANCE) { "new.yaml" } else { "old.yaml" };
    bash(&format!("echo 30 > {name}")).finish("done", "Wrote it.")
}

/// Keeps a run going until the test has done something to it.
#[derive(Clone, Default)]
pub struct Gate(Arc<AtomicBool>);

impl Gate {
    pub fn model(&self) -> Server {
        let gate = self.clone();
        serve(move |request| match request.turn() {
            0 => bash("echo started > progress.txt"),
            _ => gate.reply(done()),
        })
    }

    /// Follows the guidance, but holds the patched arm.
    pub fn model_for_a_replay(&self) -> Server {
        let gate = self.clone();
        serve(move |request| if request.mentions(GUIDANCE) { gate.reply(done()) } else { follow_guidance(request) })
    }

    fn reply(&self, once_open: Reply) -> Reply {
        if self.0.load(Ordering::SeqCst) { once_open } else { bash("sleep 0.7") }
    }

    pub fn open(&self) {
        self.0.store(true, Ordering::SeqCst);
    }
}
