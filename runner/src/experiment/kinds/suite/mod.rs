//! `hx test`: treatments against the control on every case.

mod answer;
mod coverage;
mod document;
mod fall;
mod figures;
mod kind;
mod outcome;
mod reach;
mod report;
mod rules;
mod start;
mod summary;
mod tables;

pub use coverage::{Coverage, set_aside_unreached};
pub use fall::{demands_of, why_it_failed};
pub use kind::SuitePlan;
pub use outcome::Verdict;
pub use start::{Request, Survey, run};
