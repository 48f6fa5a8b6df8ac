//! What is stored is stored once, and can be asked about without restoring it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use hx_checkpoint::{Archive, Change, FileKind, Folders, INDEX, Recorder};

use crate::{Place, in_container, index_in};

const MB: u64 = 1_000_000;

fn sizes(dir: &Path) -> BTreeMap<PathBuf, u64> {
    let entries = fs::read_dir(dir).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name().into(), entry.metadata().unwrap().len())).collect()
}

fn size(dir: &Path) -> u64 {
    sizes(dir).values().sum()
}

/// A clean repository with 6 MB that cannot be compressed, half of it in one file.
fn noisy_repository() -> Place {
    let (place, mut random) = (Place::new(), fastrand::Rng::with_seed(3));
    for (number, size) in [3 * MB].into_iter().chain([30_000; 100]).enumerate() {
        let mut bytes = vec![0; size as usize];
        random.fill(&mut bytes);
        fs::write(place.workspace.join(format!("{number}.bin")), bytes).unwrap();
    }
    place.sh("git init -q; git -c core.compression=0 add .; git commit -qm first");
    place
}

#[test]
fn a_file_is_not_stored_again_as_a_blob_or_after_a_small_change() {
    let place = noisy_repository();
    let mut recorder = place.recorder();
    recorder.record(0).unwrap();
    let first = size(&place.dir);
    assert!(first < 6 * MB * 102 / 100, "{first}");

    place.sh("echo appended >> 0.bin");
    recorder.record(1).unwrap();
    place.sh("{ echo prepended; cat 0.bin; } > moved.bin; git -c core.compression=0 add .; git commit -qm second");
    recorder.record(2).unwrap();
    assert!(size(&place.dir) - first < 400_000, "{}", size(&place.dir) - first);
    assert_eq!(place.sh_in(&place.restore(2), "git fsck; git status -s; cksum *"), place.sh("cksum *"));

    // Another recording of nearly the same files makes nearly the same packs.
    let second = place.path("second");
    Recorder::new(&place.workspace, &second, in_container()).record(0).unwrap();
    let known = sizes(&place.dir);
    let new: u64 = sizes(&second).iter().filter(|(name, _)| !known.contains_key(*name)).map(|(_, size)| size).sum();
    assert!(new < 2 * MB, "{new}");
}

#[test]
fn a_sample_stores_what_it_changed_and_its_patch_starts_at_the_fork() {
    let place = noisy_repository();
    let mut recorder = place.recorder();
    recorder.record(0).unwrap();
    place.sh("echo 1 > first-leg");
    recorder.record(1).unwrap();

    let patch_of = |name: &str, start: &dyn Fn(Recorder) -> Recorder| {
        let (workspace, dir) = (place.restore(1), place.path(name));
        let mut recorder = start(Recorder::new(&workspace, &dir, in_container()));
        assert_eq!(recorder.tree_hash().unwrap(), index_in(&place.dir, 1).last().tree);
        recorder.record(1).unwrap();
        place.sh_in(&workspace, "echo 2 > second-leg; git add second-leg; git commit -qm second");
        recorder.record(2).unwrap();
        place.write_patch(&mut recorder, false);
        place.sh("git apply --numstat ../changes.patch | cut -f3")
    };
    assert_eq!(patch_of("sample", &|it| it.based_on(place.archive(1), true)), "second-leg\n");
    let resume = |it: Recorder| it.based_on(place.archive(1), false).continuing_its_task();
    assert_eq!(patch_of("resumed", &resume), "first-leg\nsecond-leg\n");
    assert!(size(&place.path("sample")) < 30_000, "{:?}", sizes(&place.path("sample")));

    let open = |dirs: &[&str]| {
        let folders = Folders::new(dirs.iter().map(|name| place.path(name)));
        Archive::open(&index_in(&place.path(dirs[0]), 2), folders)
    };
    assert!(open(&["sample"]).unwrap_err().to_string().contains("the checkpoints lack"));
    for dirs in [&["sample", "checkpoints"][..], &["resumed"]] {
        let restored = tempfile::tempdir().unwrap();
        open(dirs).unwrap().restore(restored.path()).unwrap();
        assert_eq!(place.sh_in(restored.path(), "git log --format=%s; git status -s"), "second\nfirst\n?? first-leg\n");
    }
}

#[test]
fn each_turn_can_be_asked_about_without_restoring_it() {
    let place = Place::new();
    let turns = [
        "git init -q; echo 1 > a; echo 1 > b; git add .; git commit -qm first",
        "echo 2 > a; mkdir d; echo '#!/bin/sh' > d/c; chmod +x d/c; ln -s a link",
        "true",
        "rm b; echo link > .gitignore; git commit -qam second",
    ];
    let mut recorder = place.recorder();
    for (turn, script) in turns.iter().enumerate() {
        place.sh(script);
        recorder.record(turn as u64).unwrap();
    }
    // A run can be killed in the middle of a line.
    place.sh(&format!("printf '{{\"vers' >> ../checkpoints/{INDEX}"));
    let changes = [
        (1, vec![("a".into(), Change::Modified), ("d/c".into(), Change::Added), ("link".into(), Change::Added)]),
        (2, vec![]),
        (3, vec![(".gitignore".into(), Change::Added), ("b".into(), Change::Deleted)]),
    ];
    assert_eq!(place.archive(3).changes(), &BTreeMap::from(changes));
    assert_eq!(index_in(&place.dir, 3).turns(), [0, 1, 2, 3]);

    let archive = place.archive(1);
    let kinds = Vec::from_iter(archive.files().map(|(_, kind)| kind));
    assert_eq!(kinds, [FileKind::File, FileKind::File, FileKind::Executable, FileKind::Link]);
    assert_eq!(archive.read(Path::new("a")).unwrap().unwrap(), b"2\n");
    assert_eq!(archive.read(Path::new("d")).unwrap(), None);
    let files = tempfile::tempdir().unwrap();
    archive.restore_files(files.path()).unwrap();
    assert_eq!(place.sh_in(files.path(), "ls -A; cat link"), "a\nb\nd\nlink\n2\n");
    assert_eq!(
        place.sh_in(&place.restore(3), "git log --format=%s; git status -s"),
        "second\nfirst\n?? .gitignore\n?? d/\n"
    );
}
