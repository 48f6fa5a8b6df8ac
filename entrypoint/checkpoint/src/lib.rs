//! Records a workspace turn by turn, and restores it.
//!
//! A checkpoint folder holds `index.jsonl`, with one line a checkpoint, and packs that are named by their hash.
//! Each line leads to a layer, which says what that turn changed in the files and in their git repositories.
//! Files and git objects are cut into the same chunks, so what they have in common is stored once.
//! Nothing of a later turn is in an earlier turn's packs, so a fork can be handed the past alone.

mod archive;
mod content;
mod format_1;
mod git;
mod ignores;
mod index;
mod originals;
mod patch;
mod recorder;
mod restore;
mod scan;
mod snapshot;

pub use archive::{Archive, Change, FileKind};
pub use content::{Folders, is_pack_name, pack_name_of};
pub use git::{
    Git, IndexEntry, Listed, SUBMODULE_MODE, UserGit, disarm, git_command, is_running_git, lfs, operation, quoted,
    why_it_failed,
};
pub use ignores::Ignores;
pub use index::{Checkpoint, INDEX, Index};
pub use originals::{FileContent, Originals};
pub use recorder::{Options, Reach, Recorded, Recorder, Written};

use std::io;
use std::path::Path;

/// Adds the path to an I/O error, which otherwise names none.
fn at(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

fn damaged(what: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the checkpoints are damaged: {what}"))
}
