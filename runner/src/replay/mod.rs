//! A replay as an experiment: plan it, run its samples, and judge what they did.
//!
//! Its folder holds `replay.json` (the plan), `fork/`, `samples/`, `lost/` and `verdict.json`. All state is
//! on disk, so judging needs no engine and a replay that was cut short can go on.

mod design;
mod fidelity;
mod ledger;
mod outcome;
mod plan;
mod sampler;

pub use design::{Design, prepare, reopen};
pub use outcome::Outcome;
pub use plan::{Method, Plan, Replay};
pub use sampler::{Ending, run_samples};
