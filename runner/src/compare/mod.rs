//! What differs between runs: call by call for two of them, and beyond noise for two groups.

mod align;
mod behaviour;
mod diff;
mod rule;
mod sample;
mod stats;
mod verdict;

pub use behaviour::behaviours_of;
pub use diff::{Change, ChangeKind, Diff, Matching};
pub use rule::Rule;
pub use sample::{Arms, Sample, image_digest};
pub use verdict::{Behaviour, Comparison, Verdict, p_text};
