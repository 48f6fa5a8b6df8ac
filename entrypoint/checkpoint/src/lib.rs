//! Records a workspace turn by turn, and restores it.
//!
//! A checkpoint folder holds `index.jsonl`, with one line a checkpoint, and the files that those lines name:
//! a tar layer of what changed in the workspace, and a git pack of the objects that became reachable. Files
//! do not go through git, which would drop modes, empty folders and nested repositories and apply filters.
//! Nothing of a later turn is in an earlier turn's files, so a fork can be handed the past alone.

mod changes;
mod git;
mod history;
mod index;
mod layer;
mod recorder;
mod repository;
mod restore;
mod scan;

pub use index::{Checkpoint, INDEX, Index};
pub use recorder::{Recorded, Recorder, tree_hash};
pub use restore::restore;

use std::io;
use std::path::Path;

/// Adds the path to an I/O error, which otherwise names none.
fn at(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
