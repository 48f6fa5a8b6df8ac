//! `hx test`: one treatment against the control on every case.

mod outcome;
mod reach;
mod start;

pub use outcome::{CaseOutcome, Outcome, Verdict};
pub use start::{Request, Survey, run};
