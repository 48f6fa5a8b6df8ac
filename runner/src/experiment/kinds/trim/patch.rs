//! A patch between two versions of some files. git writes it, since a skill can hold links, programs and images.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io};

use hx_contract::overlay::{Edits, Entry};

use crate::machine::git::Git;

pub(super) fn between([before, after]: &[Edits; 2]) -> io::Result<Vec<u8>> {
    let scratch = tempfile::tempdir()?;
    write(&scratch.path().join("a"), before)?;
    write(&scratch.path().join("b"), after)?;
    let mut git = Git(scratch.path()).command();
    // The user's settings could convert line ends, or change the patch's form.
    git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_DIR", "/dev/null");
    let output = git.args(["diff", "--no-index", "--binary", "--no-renames", "--no-prefix", "a", "b"]).output()?;
    match output.status.code() {
        Some(0 | 1) => Ok(output.stdout),
        _ => Err(io::Error::other(format!("git diff failed: {}", hx_checkpoint::why_it_failed(&output)))),
    }
}

fn write(top: &Path, files: &Edits) -> io::Result<()> {
    fs::create_dir(top)?;
    for (path, entry) in files.iter().filter_map(|(path, entry)| Some((top.join(path), entry.as_ref()?))) {
        fs::create_dir_all(path.parent().unwrap_or(top))?;
        match entry {
            Entry::Link { target } => std::os::unix::fs::symlink(target, path)?,
            Entry::File { content, executable } => {
                fs::write(&path, content)?;
                fs::set_permissions(path, fs::Permissions::from_mode(if *executable { 0o755 } else { 0o644 }))?;
            }
        }
    }
    Ok(())
}

#[test]
fn git_applies_it_to_any_kind_of_file() {
    let file = |content: &[u8], executable| Some(Entry::File { content: content.to_vec(), executable });
    let before = Edits::from([
        ("my rules.md".into(), file(b"\xef\xbb\xbfOne\r\nTwo\r\nThree", false)),
        ("skill/logo.png".into(), file(b"\0\xff", false)),
        ("skill/run.sh".into(), file(b"", true)),
        ("link".into(), Some(Entry::Link { target: "skill".into() })),
    ]);
    let mut after = Edits::from_iter(before.keys().map(|path| (path.clone(), None)));
    after.insert("my rules.md".into(), file(b"\xef\xbb\xbfTwo\r\n", false));
    let scratch = tempfile::tempdir().unwrap();
    let top = scratch.path().join("top");
    write(&top, &before).unwrap();
    crate::machine::git::apply(&top, &between(&[before, after]).unwrap()).unwrap();
    assert_eq!(fs::read_dir(&top).unwrap().count(), 1);
    assert_eq!(fs::read(top.join("my rules.md")).unwrap(), b"\xef\xbb\xbfTwo\r\n");
}
