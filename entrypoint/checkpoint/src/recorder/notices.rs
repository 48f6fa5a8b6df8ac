//! What a checkpoint tells its user.

use std::collections::BTreeMap;

use crate::scan::{Found, Listing};

const MAX_NAMES: usize = 40;
const LARGE_BYTES: u64 = 50_000_000;
const LARGEST_NAMED: usize = 5;

pub(super) fn shortened(mut names: Vec<String>) -> Vec<String> {
    if names.len() > MAX_NAMES {
        let more = names.split_off(MAX_NAMES).len();
        names.push(format!("and {more} more"));
    }
    names
}

/// Names untracked data that is large enough to be stored by mistake.
pub(super) fn large_untracked(listing: &Listing) -> Option<String> {
    let files = || listing.files().filter(|file| !file.stat.mode.is_dir() && !file.ignored);
    if files().map(|file| file.stat.size).sum::<u64>() < LARGE_BYTES {
        return None;
    }
    let mut by_top: BTreeMap<&[u8], u64> = BTreeMap::new();
    let repositories: BTreeMap<_, _> = listing.repositories.iter().map(|look| (&look.path[..], look)).collect();
    let is_tracked = |file: &Found| file.repository().is_some_and(|path| repositories[path].tracks(&file.path));
    for file in files().filter(|file| !is_tracked(file)) {
        let top = file.path.split_inclusive(|byte| *byte == b'/').next().unwrap_or_default();
        *by_top.entry(top).or_default() += file.stat.size;
    }
    let total: u64 = by_top.values().sum();
    let mut largest: Vec<_> = by_top.into_iter().filter(|(_, size)| *size >= 1_000_000).collect();
    largest.sort_by_key(|(_, size)| std::cmp::Reverse(*size));
    let describe = |(top, size): &(&[u8], u64)| format!("{} ({} MB)", String::from_utf8_lossy(top), size / 1_000_000);
    let named = largest.iter().take(LARGEST_NAMED).map(describe).collect::<Vec<_>>().join(", ");
    (total >= LARGE_BYTES).then(|| {
        format!(
            "checkpoints hold {} MB that git does not track: {named}; .gitignore keeps files out",
            total / 1_000_000
        )
    })
}
