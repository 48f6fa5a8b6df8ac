//! Chooses the commits that a checkpoint keeps, and packs the objects that are new since the last one.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write as _;
use std::fs::File;
use std::io;
use std::path::Path;

use crate::git::Git;

/// How many commits are kept behind HEAD. Other local branches keep their tip.
pub(crate) const DEPTH: usize = 50;

pub(crate) struct Ref {
    pub name: String,
    pub id: String,
    pub is_head: bool,
    /// The commit behind an annotated tag, or else `id`.
    commit: String,
    target: String,
    upstream: String,
}

pub(crate) fn list_refs(git: &Git) -> io::Result<Vec<Ref>> {
    let format = "--format=%(HEAD):%(refname):%(objectname):%(*objectname):%(symref):%(upstream)";
    let listing = git.text(&["for-each-ref", format], "")?;
    let parse = |line: &str| match line.split(':').collect::<Vec<_>>()[..] {
        [head, name, id, peeled, target, upstream] => Some(Ref {
            name: name.into(),
            id: id.into(),
            is_head: head == "*",
            commit: if peeled.is_empty() { id } else { peeled }.into(),
            target: target.into(),
            upstream: upstream.into(),
        }),
        _ => None,
    };
    Ok(listing.lines().filter_map(parse).collect())
}

/// What the packs so far hold.
#[derive(Debug, Clone, Default)]
pub(crate) struct History {
    parents: BTreeMap<String, Vec<String>>,
    /// Staged blobs and tag objects.
    loose: HashSet<String>,
    /// Recently stored trees. What they reach need not be packed again.
    trees: Vec<String>,
}

pub(crate) struct Extension {
    /// The refs that point into stored history.
    pub refs: BTreeMap<String, String>,
    pub has_pack: bool,
}

impl History {
    pub(crate) fn shallow(&self) -> Vec<String> {
        let is_cut = |parents: &[String]| parents.iter().any(|parent| !self.parents.contains_key(parent));
        self.parents.iter().filter(|(_, parents)| is_cut(parents)).map(|(commit, _)| commit.clone()).collect()
    }

    pub(crate) fn extend(
        &mut self,
        git: &Git,
        head: Option<&str>,
        refs: &[Ref],
        state_files: &BTreeMap<String, String>,
        staged: &[String],
        pack: &Path,
    ) -> io::Result<Extension> {
        let mut wanted = wanted_commits(git, head, refs, state_files)?;
        wanted.retain(|commit| !self.parents.contains_key(commit));
        let mut objects = self.add_commits(git, &wanted)?;

        let kept: Vec<&Ref> = refs.iter().filter(|it| self.parents.contains_key(&it.commit)).collect();
        let tags = kept.iter().filter(|it| it.id != it.commit).map(|it| it.id.as_str());
        // Mode 000000 is a removal, and 160000 a commit of another repository.
        let has_blob = |entry: &&String| entry.starts_with("10") || entry.starts_with("12");
        let blobs = staged.iter().filter(has_blob).filter_map(|entry| entry.split([' ', '\t']).nth(1));
        for id in tags.chain(blobs).filter(|id| self.loose.insert((*id).to_owned())) {
            let _ = writeln!(objects, "{id}");
        }

        if !objects.is_empty() {
            // Existing deltas are reused, and no time goes into looking for new ones.
            let args = ["pack-objects", "--quiet", "--stdout", "--window=0", "--delta-base-offset"];
            let file = File::create(pack).map_err(crate::at(pack))?;
            git.stream(&args, |stdin| stdin.write_all(objects.as_bytes()), file.into())?;
        }
        let value = |it: &Ref| if it.target.is_empty() { it.id.clone() } else { format!("ref: {}", it.target) };
        let refs = kept.into_iter().map(|it| (it.name.clone(), value(it))).collect();
        Ok(Extension { refs, has_pack: !objects.is_empty() })
    }

    /// Returns the objects that the commits bring, one a line.
    fn add_commits(&mut self, git: &Git, commits: &[String]) -> io::Result<String> {
        if commits.is_empty() {
            return Ok(String::new());
        }
        // The commit object itself is read, since git hides the parents of a shallow clone's oldest commits.
        let described = git.bytes(&["cat-file", "--batch"], (commits.join("\n") + "\n").as_bytes())?;
        let mut objects = String::new();
        let mut trees = Vec::new();
        let mut rest = &described[..];
        while let Some(end) = rest.iter().position(|byte| *byte == b'\n') {
            let header = String::from_utf8_lossy(&rest[..end]);
            rest = &rest[end + 1..];
            let [id, kind, size] = header.split(' ').collect::<Vec<_>>()[..] else { continue };
            let (body, after) = rest.split_at(size.parse().map_or(0, |size: usize| size + 1).min(rest.len()));
            rest = after;
            let body = String::from_utf8_lossy(body);
            let fields =
                |name| body.lines().take_while(|line| !line.is_empty()).filter_map(move |it| it.strip_prefix(name));
            if kind == "commit" {
                trees.extend(fields("tree ").map(str::to_owned));
                self.parents.insert(id.to_owned(), fields("parent ").map(str::to_owned).collect());
                let _ = writeln!(objects, "{id}");
            }
        }
        let known = self.trees.iter().map(|tree| format!("^{tree}\n"));
        let input: String = trees.iter().map(|tree| format!("{tree}\n")).chain(known).collect();
        let args = ["rev-list", "--objects", "--no-object-names", "--missing=allow-any", "--ignore-missing", "--stdin"];
        objects += &git.text(&args, &input)?;
        self.trees.splice(..0, trees.into_iter().take(1));
        self.trees.truncate(2);
        Ok(objects)
    }
}

fn wanted_commits(
    git: &Git,
    head: Option<&str>,
    refs: &[Ref],
    state_files: &BTreeMap<String, String>,
) -> io::Result<Vec<String>> {
    let mut wanted = Vec::new();
    if let Some(head) = head {
        // With the boundary commits, each of the newest has all its parents, so the log stays whole.
        let listed = git.text(&["rev-list", &format!("--max-count={DEPTH}"), "--boundary", head], "")?;
        wanted.extend(listed.lines().map(|line| line.trim_start_matches('-').to_owned()));
    }
    let followed: HashSet<&str> = refs.iter().flat_map(|it| [it.upstream.as_str(), it.target.as_str()]).collect();
    let tips = refs.iter().filter(|it| it.name.starts_with("refs/heads/") || followed.contains(it.name.as_str()));
    wanted.extend(tips.map(|it| it.commit.clone()));
    for (name, content) in state_files {
        if name.ends_with("_HEAD") {
            wanted.extend(content.lines().map(str::to_owned));
        } else if name == "logs/refs/stash" {
            // A stash keeps the index and untracked files in its parents.
            let stashes = content.lines().filter_map(|line| line.split(' ').nth(1));
            wanted.extend(stashes.flat_map(|id| ["", "^1", "^2", "^3"].map(|parent| format!("{id}{parent}"))));
        }
    }
    let mut seen = HashSet::new();
    wanted.retain(|commit| seen.insert(commit.clone()));
    Ok(wanted)
}
