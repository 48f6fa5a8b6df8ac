//! Clean and smudge filters: which files have one, and whether it can work here and in a fork. None is ever run.

use std::io::{self, Write};
use std::path::Path;

use super::config::Config;
use super::location::Dirs;
use super::{Git, UserGit, lfs};
use crate::recorder::Reach;
use crate::snapshot::RelativePath;

/// Where git-crypt and transcrypt keep their keys, which a checkpoint must not hold.
const KEY_FOLDERS: [&str; 2] = ["git-crypt", "crypt"];
const WORDS_FOR_THE_GIT_FOLDER: [&str; 3] = [".git/", "git-dir", "git-common-dir"];

/// Those of `paths` whose attributes name a filter that `config` defines.
pub(super) fn filtered_files(
    git: &Git,
    user: &UserGit,
    config: &Config,
    paths: &[&[u8]],
) -> io::Result<Vec<(RelativePath, String)>> {
    let mut attributes = tempfile::NamedTempFile::new()?;
    attributes.write_all(user.attributes.as_bytes())?;
    let global = format!("core.attributesFile={}", attributes.path().display());
    let args = ["-c", &global, "check-attr", "--stdin", "-z", "filter"];
    let args = if config.get("core.attributesfile").is_some() { &args[2..] } else { &args[..] };
    let answer = git.bytes(args, &paths.join(&0))?;

    let fields: Vec<&[u8]> = answer.split(|byte| *byte == 0).collect();
    let named = fields.chunks_exact(3).filter(|it| it[2] != b"unspecified");
    let named = named.map(|it| (it[0].to_vec(), String::from_utf8_lossy(it[2]).into_owned()));
    Ok(named.filter(|(_, name)| command(config, name).is_some()).collect())
}

fn command<'a>(config: &'a Config, name: &str) -> Option<&'a str> {
    let of = |step| config.get(&format!("filter.{name}.{step}")).filter(|command| !command.trim().is_empty());
    of("process").or_else(|| of("clean"))
}

/// The filter's program, if this system does not have it.
pub(super) fn absent_program(config: &Config, name: &str, checkout: &Path) -> Option<String> {
    let mut words = command(config, name)?.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
    let program = words.find(|word| !word.contains('='))?;
    // Only a shell could say what these stand for.
    if program.contains(['$', '`', '(', '~']) {
        return None;
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_present = match program.contains('/') {
        true => checkout.join(program).exists(),
        false => std::env::split_paths(&path).any(|dir| dir.join(program).exists()),
    };
    (!is_present).then(|| program.to_owned())
}

/// Why a fork cannot count on the filter.
pub(super) fn trouble(config: &Config, name: &str, checkout: &Path, dirs: &Dirs, reach: &Reach) -> Option<String> {
    let uses_the_git_folder =
        WORDS_FOR_THE_GIT_FOLDER.iter().any(|word| command(config, name).unwrap_or("").contains(word));
    let has_keys = name != lfs::FILTER && KEY_FOLDERS.iter().any(|folder| dirs.common.join(folder).exists());
    let why = match (reach, absent_program(config, name, checkout)) {
        (Reach::Container, Some(program)) => format!("the image lacks {program}, so git cannot add its files"),
        _ if uses_the_git_folder || has_keys => "its key or script in .git is not stored".to_owned(),
        (Reach::Host(_), _) if name != lfs::FILTER => "the image may lack its program".to_owned(),
        _ => return None,
    };
    Some(format!("the git filter {name} ({why})"))
}
