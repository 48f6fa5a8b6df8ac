//! Writes `changes.patch`. Both versions of the changed files go into a scratch repository, byte for byte,
//! and git compares them there.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hx_contract::mask::Masker;

use crate::git::{Git, quoted};
use crate::layer::{self, Content, Kind};
use crate::scan::{Stat, as_path};

pub(crate) struct Change<'a> {
    pub path: &'a [u8],
    pub existed: bool,
    pub now: Option<Stat>,
}

pub(crate) fn write_patch(workspace: &Path, first_layer: &Path, changes: &[Change], patch: File) -> io::Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let scratch = tempfile::tempdir()?;
    let git = Git::in_dir(scratch.path());
    git.text(&["init", "--quiet", "--bare", "--template="], "")?;
    let import = |out: &mut dyn Write| {
        start_commit(out, "before")?;
        let mut wanted: HashSet<&[u8]> = changes.iter().filter(|it| it.existed).map(|it| it.path).collect();
        if !wanted.is_empty() {
            layer::read(first_layer, |entry| {
                let path = entry.path.as_os_str().as_bytes();
                if wanted.remove(path) {
                    add_file(out, path, entry.kind == Kind::Symlink, entry.mode, entry.size, entry.content)?;
                }
                Ok(!wanted.is_empty())
            })?;
        }
        start_commit(out, "after")?;
        let no_secrets = Masker::default();
        for (path, stat) in changes.iter().filter_map(|change| Some((change.path, change.now?))) {
            let mut content = Content::open(&workspace.join(as_path(path)), &stat, &no_secrets)?;
            add_file(out, path, stat.is_symlink(), stat.mode, stat.size, &mut content)?;
        }
        Ok(())
    };
    let quick = ["-c", "core.fsync=none", "-c", "fastimport.unpackLimit=0", "-c", "pack.compression=1"];
    git.stream(&[&quick[..], &["fast-import", "--quiet"]].concat(), import, std::process::Stdio::null())?;
    git.stream(&["diff-tree", "-r", "--patch", "--binary", "before", "after"], |_| Ok(()), patch.into()).map(drop)
}

fn start_commit(out: &mut dyn Write, branch: &str) -> io::Result<()> {
    write!(out, "commit refs/heads/{branch}\ncommitter hx <hx@localhost> 0 +0000\ndata 0\n")
}

fn add_file(
    out: &mut dyn Write,
    path: &[u8],
    is_symlink: bool,
    mode: u32,
    size: u64,
    content: &mut dyn Read,
) -> io::Result<()> {
    let mode = match mode & 0o100 {
        _ if is_symlink => "120000",
        0 => "100644",
        _ => "100755",
    };
    write!(out, "M {mode} inline {}\ndata {size}\n", quoted(path))?;
    io::copy(content, out)?;
    writeln!(out)
}
