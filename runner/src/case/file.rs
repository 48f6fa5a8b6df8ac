//! `case.yaml`, and finding the cases in a folder.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::compare::Rule;
use crate::config::YamlDocument;
use crate::error::{AboutPath, Error, Result};
use crate::git;

pub const DEFAULT_DIR: &str = "hx-cases";
pub(super) const FILE: &str = "case.yaml";
pub(super) const VERSION: u32 = 2;
const MAX_NAME_CHARS: usize = 100;

/// A misspelt key is refused, since without its check or its rules a case would pass whatever happens.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CaseFile {
    #[serde(deserialize_with = "crate::config::unquoted")]
    pub version: Option<u32>,
    /// For the reader. The folder's name is the one that counts.
    pub name: Option<String>,
    pub task: Option<String>,
    pub commit: Option<String>,
    pub anchor: Option<String>,
    pub check: Option<String>,
    pub rules: Option<Vec<Rule>>,
    pub setup: Option<String>,
    /// The folders in which the recording read or changed something.
    pub folders: Option<Vec<String>>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Case {
    pub name: String,
    pub dir: PathBuf,
    pub task: String,
    pub commit: String,
    pub anchor: u64,
    pub check: Option<String>,
    pub rules: Vec<Rule>,
    pub setup: Option<String>,
    #[serde(skip)]
    pub folders: Vec<String>,
}

pub fn check_name(name: &str) -> Result<String, String> {
    let name = name.trim();
    let is_plain =
        name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) && name.starts_with(char::is_alphanumeric);
    let fits = is_plain && name.chars().count() <= MAX_NAME_CHARS;
    fits.then(|| name.to_owned())
        .ok_or(format!("a case's name is up to {MAX_NAME_CHARS} letters, digits, hyphens, dots and _"))
}

/// In order. A folder that has lost its `case.yaml` still counts, so that it fails and is not passed over.
pub fn names_in(dir: &Path) -> Result<Vec<String>> {
    let entries =
        fs::read_dir(dir).unreadable(dir).map_err(|error| error.hint("`hx case add` makes the first case"))?;
    let folders = entries.flatten().filter(|entry| entry.path().is_dir());
    let mut names = Vec::from_iter(folders.map(|entry| entry.file_name().to_string_lossy().into_owned()));
    names.retain(|name| !name.starts_with('.'));
    names.sort_unstable();
    Ok(names)
}

impl Case {
    pub fn is_in(dir: &Path) -> bool {
        !dir.is_symlink() && dir.join(FILE).exists()
    }

    pub fn load(cases: &Path, name: &str) -> Result<Self> {
        let dir = cases.join(name);
        let path = dir.join(FILE);
        if let Some(link) = [&dir, &path].into_iter().find(|path| path.is_symlink()) {
            return Err(Error::usage(format!("{} is a symbolic link, and hx follows none in a case", link.display())));
        }
        let document = YamlDocument::read(&path)?;
        let refuse = |key: &str, why: String| {
            Error::usage(format!("{}: {why}", document.place(&[key]))).hint("correct the file")
        };
        let Version { version } = document.parse(&[])?;
        if let Some(version) = version.filter(|version| *version > VERSION) {
            return Err(refuse(
                "version",
                format!("it has format version {version} and this hx reads up to {VERSION}; upgrade hx"),
            ));
        }
        let file: CaseFile = document.parse(&[])?;
        let given = |text: Option<String>| text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());

        let commit = given(file.commit).map(|commit| commit.to_lowercase()).filter(|commit| git::is_hash(commit));
        let commit = commit.ok_or_else(|| {
            refuse("commit", "commit must be the hash of the commit that the run started from".into())
        })?;
        let anchor = given(file.anchor).unwrap_or_default().to_lowercase();
        let anchor = anchor.strip_prefix("turn:").unwrap_or(&anchor).trim().parse();
        let anchor = anchor.map_err(|_| refuse("anchor", "anchor must be turn:N".into()))?;
        let (check, rules) = (given(file.check), file.rules.unwrap_or_default());
        if check.is_none() && rules.iter().all(|rule| rule.pattern().is_none()) {
            return Err(refuse(
                "check",
                "nothing says what passing is; give a check, or a calls: or avoids: rule".into(),
            ));
        }
        let (task, setup, folders) =
            (given(file.task).unwrap_or_default(), given(file.setup), file.folders.unwrap_or_default());
        Ok(Self { name: name.to_owned(), dir, task, commit, anchor, check, rules, setup, folders })
    }
}

/// A newer version may have other keys.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    #[serde(deserialize_with = "crate::config::unquoted")]
    version: Option<u32>,
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str =
        "version: 2\ncommit: 1234567\nanchor: turn:3\ncheck: sh test.sh\nrules: [avoids:edit:old.yaml]\n";

    fn load(text: &str) -> Result<String> {
        let cases = tempfile::tempdir().unwrap();
        fs::create_dir(cases.path().join("a"))
            .and_then(|()| fs::write(cases.path().join("a/case.yaml"), text))
            .unwrap();
        Case::load(cases.path(), "a").map(|it| format!("{} {} {:?} {:?}", it.commit, it.anchor, it.check, it.rules))
    }

    #[test]
    fn how_the_file_was_saved_makes_no_difference() {
        let typed = "\n# why\nversion: '2'\ncommit: \"1234567 \"\nanchor: Turn:3  \n\ncheck: |\n  sh test.sh\nrules:\n- AVOIDS:edit:old.yaml\nsetup:\n";
        for text in [format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")), typed.to_owned()] {
            assert_eq!(load(&text).unwrap(), load(CLEAN).unwrap(), "{text}");
        }
    }

    #[test]
    fn what_would_weaken_a_case_is_refused_with_its_line() {
        for (from, to, cause) in [
            ("check:", "Check:", "line 4"),
            ("check: sh test.sh\nrules: [avoids:edit:old.yaml]", "check: ' '", "what passing is"),
            ("avoids", "avoid", "a rule is"),
            ("turn:3", "last", "line 3: anchor must be"),
            ("1234567", "--upload-pack=x", "line 2: commit must be"),
            ("version: 2", "version: 3\nimage: x", "upgrade hx"),
            ("version: 2", "image: x", "image"),
        ] {
            let error = load(&CLEAN.replace(from, to)).unwrap_err().message;
            assert!(error.contains("case.yaml") && error.contains(cause), "{error}");
        }
    }
}
