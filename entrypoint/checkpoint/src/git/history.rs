//! Chooses the commits that a checkpoint keeps.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;

use super::Git;
use super::state::{STASH, State};

/// How many commits are kept behind HEAD, and how many that only other branches have.
pub(super) const DEPTH: usize = 50;
/// How far `git status` can count commits ahead of and behind the upstream.
const UPSTREAM_DEPTH: usize = 200;
/// Refs whose commit is kept. Any other ref is kept if its commit is.
const FOLLOWED: [&str; 5] = ["refs/bisect/", "refs/heads/", "refs/notes/", "refs/replace/", "refs/rewritten/"];

pub(super) struct Selection {
    pub commits: Vec<String>,
    /// The commit behind each ref's object. An object that does not exist has no entry.
    peeled: HashMap<String, Option<String>>,
}

impl Selection {
    pub(super) fn of(git: &Git, state: &State, upstreams: &BTreeMap<String, String>) -> io::Result<Self> {
        let ids: BTreeSet<&str> = state.refs.keys().filter_map(|name| state.resolve(name)).collect();
        let names: Vec<String> = ids.iter().flat_map(|id| [(*id).to_owned(), format!("{id}^{{commit}}")]).collect();
        let answers = look_up(git, &names)?;
        let existing = ids.iter().zip(answers.chunks_exact(2)).filter(|(_, answer)| answer[0].is_some());
        let peeled: HashMap<_, _> = existing.map(|(id, answer)| ((*id).to_owned(), answer[1].clone())).collect();
        let commit_of = |name: &str| peeled.get(state.resolve(name)?)?.clone();

        let head = commit_of("HEAD");
        let mut commits = head.iter().try_fold(Vec::new(), |_, head| walk(git, DEPTH, head))?;
        let branch = state.refs.get("HEAD").and_then(|head| head.strip_prefix("ref: "));
        let upstream = branch.and_then(|branch| commit_of(upstreams.get(branch)?));
        if let Some((head, upstream)) = head.as_ref().zip(upstream).filter(|(head, upstream)| *head != upstream) {
            commits.extend(walk(git, UPSTREAM_DEPTH, &format!("{head}...{upstream}")).unwrap_or_default());
        }

        let followed = state.refs.iter().filter(|(name, value)| {
            value.starts_with("ref: ") || FOLLOWED.iter().any(|prefix| name.starts_with(prefix))
        });
        let mut tips: Vec<String> =
            followed.map(|(name, _)| name).chain(upstreams.values()).filter_map(|name| commit_of(name)).collect();
        tips.extend(look_up(git, &mentioned(state))?.into_iter().flatten());
        tips.retain(|tip| !commits.contains(tip));
        if !tips.is_empty() {
            // These lead back to where each branch left HEAD's history, which a merge needs.
            let range = tips.iter().cloned().chain(head.map(|head| format!("^{head}"))).collect::<Vec<_>>().join("\n");
            commits.extend(walk(git, DEPTH, &range).unwrap_or_default());
        }
        commits.extend(tips);
        let mut seen = HashSet::new();
        commits.retain(|commit| seen.insert(commit.clone()));
        Ok(Self { commits, peeled })
    }

    /// Drops the refs into history that is not stored, and returns the tag objects that the others need.
    /// A broken ref stays broken, since it changes what git says.
    pub(super) fn trim_refs(&self, state: &mut State, is_stored: impl Fn(&str) -> bool) -> Vec<String> {
        let mut tags = Vec::new();
        state.refs.retain(|_, id| {
            let Some(commit) = self.peeled.get(id) else { return true };
            let is_kept = commit.as_deref().is_some_and(&is_stored);
            tags.extend((is_kept && commit.as_ref() != Some(id)).then(|| id.clone()));
            is_kept
        });
        tags
    }
}

/// With the boundary commits, each of the newest has all its parents, so the log stays whole.
fn walk(git: &Git, depth: usize, range: &str) -> io::Result<Vec<String>> {
    let listed =
        git.text(&["rev-list", &format!("--max-count={depth}"), "--boundary", "--stdin"], &format!("{range}\n"))?;
    Ok(listed.lines().map(|line| line.trim_start_matches('-').to_owned()).collect())
}

/// The id behind each name, if its object exists.
fn look_up(git: &Git, names: &[String]) -> io::Result<Vec<Option<String>>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let answer = git.text(&["cat-file", "--batch-check=%(objectname) %(objecttype)"], &(names.join("\n") + "\n"))?;
    let id = |line: &str| line.split_once(' ').filter(|(_, kind)| *kind != "missing").map(|(id, _)| id.to_owned());
    Ok(answer.lines().map(id).collect())
}

/// The commits that reflogs and operations in progress name.
fn mentioned(state: &State) -> Vec<String> {
    let length = if state.is_sha256() { 64 } else { 40 };
    let mut names = BTreeSet::new();
    for (name, file) in state.files.iter().filter(|(name, _)| !name.starts_with("hooks/")) {
        // A stash keeps the index and untracked files in its parents.
        let suffixes: &[&str] = if name.ends_with(STASH) { &["^0", "^1", "^2", "^3"] } else { &["^0"] };
        let words = file.bytes.split(|byte| !byte.is_ascii_hexdigit());
        for id in words.filter(|word| word.len() == length && word.iter().any(|digit| *digit != b'0')) {
            names.extend(suffixes.iter().map(|suffix| format!("{}{suffix}", String::from_utf8_lossy(id))));
        }
    }
    names.into_iter().collect()
}
