//! Makes a case of a recording. It is drafted in full first, so that it can be shown and refused before it is stored.

mod patch;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use hx_contract::mask::Masker;
use hx_contract::overlay::Entry;
use hx_contract::trace::{Event, SECRET_IN_FILES};
use hx_contract::{Versioned, files};

use super::file::{self, Case};
use super::question::{HIDDEN, question};
use super::start::{self, CONVERSATION, StartFile};
use crate::error::{AboutPath, Error, Result};
use crate::experiment::Recording;
use crate::machine::commits;
use crate::machine::git::{self, Git};
use crate::machine::store::{Home, OutputDir};
use crate::recorded::compare;
use crate::recorded::transcript::Action;
use crate::task::grader::{self, Graders, HiddenFiles};
use crate::task::treatment::{self, Tree};

/// A case is committed, so one past this size is a mistake.
const MAX_BYTES: usize = 32 << 20;
/// Each start holds the commits since the case's own.
const MAX_BRANCH_BYTES: usize = 4 << 20;
const MAX_FOLDERS: usize = 200;
const NEUTRAL_HOME: &str = "/home/user";
/// These must be committed byte for byte, whatever the repository's own rules say.
const GIT_FILES: [(&str, &str); 2] = [(".gitattributes", "turn-*/** -text\n"), (".gitignore", "!*\n")];

pub struct Request {
    pub name: String,
    pub dir: PathBuf,
    pub anchor: Option<String>,
    pub graders: Graders,
    pub setup: Option<String>,
    /// Paths whose changes are not stored.
    pub leave_out: Vec<String>,
    /// Knows the secrets of this shell and of the repository.
    pub masker: Masker,
}

/// What a case that `hx learn` has drafted keeps of the corrections behind it.
pub struct Learned {
    pub lesson: String,
    pub typed: u32,
    pub words: Vec<String>,
}

/// What becomes of a changed file that holds a secret or a path of this machine.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PrivateFiles {
    Refused,
    /// Nobody is there to give `--leave-out`.
    LeftOut,
}

pub struct Draft {
    pub dir: PathBuf,
    pub commit: String,
    pub anchor: u64,
    /// By their paths in the case's folder.
    pub files: BTreeMap<String, Vec<u8>>,
    /// The workspace's files that differ from the commit.
    pub changed: BTreeSet<String>,
    pub graders: Graders,
    pub setup: Option<String>,
    hidden: Option<HiddenFiles>,
}

struct Drafter<'a> {
    home: &'a Home,
    recording: &'a Recording,
    request: &'a Request,
    repository: PathBuf,
    /// The commit that the run started from, which may be later than the case's.
    first_head: String,
    /// Each path of this machine, with what takes its place.
    private_paths: Vec<(String, &'static str)>,
    /// The recording knew secrets that this shell may not.
    secret_warnings: Vec<String>,
    private_files: PrivateFiles,
    draft: Draft,
}

impl Draft {
    pub fn new(home: &Home, recording: &Recording, request: &Request) -> Result<Self> {
        Self::of(home, recording, request, None)
    }

    pub fn of_lesson(home: &Home, recording: &Recording, request: &Request, learned: Learned) -> Result<Self> {
        Self::of(home, recording, request, Some(learned))
    }

    fn of(home: &Home, recording: &Recording, request: &Request, learned: Option<Learned>) -> Result<Self> {
        let dir = request.dir.join(&request.name);
        if dir.symlink_metadata().is_ok() {
            return Err(Error::usage(format!("{} exists already", dir.display()))
                .hint(format!("choose another --name, or remove it with `hx case rm {}`", request.name)));
        }
        let (mut file, graders) = question(home, recording, request)?;
        let anchor = recording.transcript.anchor(file.anchor.as_deref().unwrap_or_default())?.turn;
        let repository = git::current_repository()?;
        let first = recording.anchors()?[0];
        let first_head = first_head(&recording.tree_at(first)?, &repository)?;
        let (commit, at_anchor) = (base_commit(&repository, &first_head), recording.tree_at(anchor)?);
        let settings = recording.cut_at(anchor)?.settings;
        grader::refuse_unknown_tools(&graders.rules, &settings, &recording.transcript)?;
        let hidden = graders.hidden.as_deref().map(HiddenFiles::read).transpose()?;
        if let Some(hidden) = &hidden {
            hidden.refuse_if_in(&at_anchor.archive)?;
        }
        let workspace_dir = settings.workspace_dir;
        let private_paths = private_paths(recording, &workspace_dir, &repository);
        let (files, changed, setup) = (BTreeMap::new(), BTreeSet::new(), file.setup.clone());
        let draft = Self { dir, commit: commit.clone(), anchor, files, changed, graders, setup, hidden };
        let mut drafter = Drafter {
            home,
            recording,
            request,
            repository,
            first_head,
            private_paths,
            secret_warnings: secret_warnings(recording),
            private_files: if learned.is_some() { PrivateFiles::LeftOut } else { PrivateFiles::Refused },
            draft,
        };

        // A test must start before the recording read an instruction that has changed since.
        let reads = treatment::turns_that_read_instructions(&at_anchor, &recording.transcript, anchor)?;
        let earlier = reads
            .into_iter()
            .map(|turn| turn.saturating_sub(1))
            .chain([first])
            .filter(|turn| (first..anchor).contains(turn));
        for turn in BTreeSet::from_iter(earlier.chain([anchor])) {
            drafter.add_start(turn)?;
        }
        (file.commit, file.anchor) = (Some(commit), Some(format!("turn:{anchor}")));
        file.folders = Some(visited_folders(recording, &workspace_dir, &at_anchor));
        if let Some(Learned { lesson, typed, words }) = learned {
            (file.lesson, file.typed, file.words) = (Some(lesson), Some(typed), words);
        }
        let yaml = serde_saphyr::to_string(&file).cannot("write", file::FILE.as_ref())?;
        drafter.add_text(file::FILE.into(), &yaml);
        GIT_FILES.iter().for_each(|(name, text)| drafter.add_text((*name).into(), text));
        for (name, hidden) in drafter.draft.hidden.iter().flat_map(|hidden| &hidden.files) {
            if request.masker.finds(&hidden.content) {
                return Err(Error::usage(format!(
                    "the hidden file {name} holds a secret, which a case must not store"
                ))
                .hint("take it out of that file"));
            }
            drafter.draft.files.insert(format!("{HIDDEN}/{name}"), hidden.content.clone());
        }
        drafter.draft.refuse_bulk()
    }

    fn refuse_bulk(self) -> Result<Self> {
        if self.bytes() <= MAX_BYTES {
            return Ok(self);
        }
        let changed = Vec::from_iter(self.changed.iter().take(10).map(String::as_str)).join(", ");
        Err(Error::usage(format!(
            "the case would take {} MiB, and {} is the most",
            self.bytes() >> 20,
            MAX_BYTES >> 20
        ))
        .hint(format!("give --leave-out for what it does not need of: {changed}")))
    }

    pub fn bytes(&self) -> usize {
        self.files.values().map(Vec::len).sum()
    }

    pub fn store(&self) -> Result<()> {
        store(&self.dir, &self.files, self.hidden.as_ref())
    }
}

impl Case {
    /// For one with no hidden files. Returns its name there, which has a number if its own is taken.
    pub fn copy_into(&self, cases: &Path) -> Result<String> {
        let numbered = (2..).map(|number| format!("{}-{number}", self.name));
        let mut names = std::iter::once(self.name.clone()).chain(numbered);
        let name = names.find(|name| cases.join(name).symlink_metadata().is_err()).unwrap_or_default();
        let mut files = BTreeMap::new();
        for (path, entry) in treatment::files_in(&self.dir)? {
            if let Some(Entry::File { content, .. }) = entry {
                files.insert(path, content);
            }
        }
        store(&cases.join(&name), &files, None).map(|()| name)
    }
}

/// The folder appears whole or not at all.
fn store(dir: &Path, files: &BTreeMap<String, Vec<u8>>, hidden: Option<&HiddenFiles>) -> Result<()> {
    let cases = dir.parent().unwrap_or(dir);
    let write = || {
        fs::create_dir_all(cases)?;
        let unfinished = tempfile::Builder::new().prefix(".").tempdir_in(cases)?;
        let case = unfinished.path().join("case");
        for (name, content) in files {
            fs::create_dir_all(case.join(name).with_file_name(""))?;
            fs::write(case.join(name), content)?;
        }
        // Some of them must be executable.
        hidden.iter().try_for_each(|it| it.write(&case.join(HIDDEN))).map_err(std::io::Error::other)?;
        fs::rename(case, dir)
    };
    write().cannot("write", dir)
}

fn first_head(start: &Tree, repository: &Path) -> Result<String> {
    let commit = start.archive.head().map(|(commit, _)| commit).ok_or_else(|| {
        Error::usage("the run did not start from a git commit, and a case stores only what differs from one")
            .hint("commit the folder, and record the run again")
    })?;
    match commits::fetch_missing(repository, &[&commit])?.remove(&commit) {
        Some(why) => {
            Err(Error::usage(format!("the run cannot become a case: {why}")).hint("run this in its repository"))
        }
        None if git::is_hash(&commit) => Ok(commit),
        None => Err(Error::usage("the run's checkpoints are damaged: their commit is no hash")),
    }
}

/// The commit for a case that starts from `head`: one that outlasts a squash or a rebase, if there is one near enough.
pub(super) fn base_commit(repository: &Path, head: &str) -> String {
    let is_near = |base: &String| {
        let patch = Git(repository).bytes(&["diff-tree", "--patch", "--binary", base, head]);
        patch.is_ok_and(|patch| patch.len() <= MAX_BRANCH_BYTES)
    };
    commits::lasting_base(repository, head).filter(is_near).unwrap_or_else(|| {
        tracing::warn!(
            "commit {head:.10} is not on or near the main branch, and the case runs only while clones have it"
        );
        head.to_owned()
    })
}

fn private_paths(recording: &Recording, workspace_dir: &str, repository: &Path) -> Vec<(String, &'static str)> {
    let on_the_host = recording.manifest.as_ref().and_then(|manifest| manifest.workspace.clone());
    let workspaces = [Some(repository.to_owned()), on_the_host, Some(workspace_dir.into())].into_iter().flatten();
    // A teammate's session names their home.
    let is_home = |folder: &&Path| folder.parent().is_some_and(|it| it == "/home" || it == "/Users");
    let theirs = Path::new(workspace_dir).ancestors().find(is_home).map(Path::to_owned);
    let home = std::env::home_dir().into_iter().chain(theirs).map(|home| (home, NEUTRAL_HOME));
    let paths = workspaces.map(|path| (path, files::DEFAULT_WORKSPACE_DIR)).chain(home);
    // A path as short as /root or /app tells nothing of its owner, and turns up inside other text.
    let telling = paths.filter(|(path, _)| path.components().count() > 2 && path != Path::new(NEUTRAL_HOME));
    telling.map(|(path, neutral)| (path.to_string_lossy().into_owned(), neutral)).collect()
}

fn secret_warnings(recording: &Recording) -> Vec<String> {
    let events = recording.source.folder.iter().flat_map(OutputDir::events);
    let warnings = events.filter_map(|event| match event {
        Event::Warning { detail } if detail.starts_with(SECRET_IN_FILES) => Some(detail),
        _ => None,
    });
    warnings.collect()
}

/// A command's words only look like paths, so a folder must be in the tree or be named by an edit.
fn visited_folders(recording: &Recording, workspace_dir: &str, tree: &Tree) -> Vec<String> {
    let mut folders = BTreeSet::new();
    for decision in recording.transcript.decisions(false) {
        let is_an_edit = decision.call.actions().iter().all(|action| matches!(action, Action::Edit(_)));
        for path in compare::paths_of(decision.call, recording.transcript.session.cwd.as_deref()) {
            let Some(folder) = path.strip_prefix(workspace_dir).ok().and_then(Path::parent) else { continue };
            let real = folder.ancestors().find(|folder| is_an_edit || tree.archive.has_folder(folder));
            folders.extend(real.and_then(Path::to_str).filter(|folder| !folder.is_empty()).map(str::to_owned));
        }
    }
    folders.into_iter().take(MAX_FOLDERS).collect()
}

impl Drafter<'_> {
    fn add_text(&mut self, name: String, text: &str) {
        let masked = self.request.masker.text(text).into_owned();
        let public = self.private_paths.iter().fold(masked, |text, (path, neutral)| text.replace(path, neutral));
        self.draft.files.insert(name, public.into_bytes());
    }

    fn add_start(&mut self, turn: u64) -> Result<()> {
        let mut cut = self.recording.cut_at(turn)?;
        // It is in `case.yaml`, where people can change it.
        cut.settings.setup = None;
        let tree = Tree::of_cut(self.home, &cut)?;
        let (folder, fork) = (start::folder_name(turn), OutputDir::new(tree.fork_dir()));
        for name in CONVERSATION.into_iter().filter(|name| fork.has(name)) {
            self.add_text(format!("{folder}/{name}"), &String::from_utf8_lossy(&fork.read(name)?));
        }
        let (head, branch) = tree.archive.head().unwrap_or_default();
        let mut caveats = [cut.caveats, cut.doubts].concat();
        let committed = Git(&self.repository).commit(&head).unwrap_or_else(|| self.first_head.clone());
        if committed != head {
            caveats.push("The agent's commits up to the anchor are restored as uncommitted changes.".into());
        }
        if committed != self.draft.commit {
            caveats.push(format!("The commits after {:.10} are restored as a single commit.", self.draft.commit));
        }
        let patch = self.patch_of(&tree, &committed, &mut caveats)?;
        let estimate = self.recording.estimate(turn, None);
        let start = StartFile { version: StartFile::VERSION, branch, progress: cut.fork.progress, estimate, caveats };
        self.add_text(format!("{folder}/{}", start::START), &format!("{:#}\n", serde_json::json!(start)));
        self.draft.files.insert(format!("{folder}/{}", files::CHANGES), patch);
        Ok(())
    }
}
