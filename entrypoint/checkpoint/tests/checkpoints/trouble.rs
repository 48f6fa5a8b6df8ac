//! What cannot be stored is named, and costs nothing else.

use std::fs;

use hx_checkpoint::{Archive, Folders, Options, Reach, Recorder};

use crate::{Place, in_container, index_in};

const REPOSITORY: &str = "git init -q -b main; echo 1 > a; git add a; git commit -qm first";

#[test]
fn a_repository_that_git_cannot_read_costs_no_file_and_no_patch() {
    let troubles = [
        "git config core.repositoryFormatVersion 1; git config extensions.fromTheFuture true",
        "echo garbage > .git/index",
        "rm -f .git/objects/$(git rev-parse HEAD:a | sed 's,..,&/,')",
        "echo /nowhere/objects > .git/objects/info/alternates",
    ];
    for trouble in troubles {
        let place = Place::new();
        place.sh(&format!("{REPOSITORY}; {trouble}"));
        let mut recorder = place.recorder();
        let first = recorder.record(0).unwrap();
        assert!(first.warnings[0].starts_with("a fork will lack") && first.checkpoint.missing[0].contains("git"));
        place.sh("echo 2 > a");
        let second = recorder.record(1).unwrap();
        assert_eq!((second.warnings.len(), &second.checkpoint.missing), (0, &first.checkpoint.missing), "{trouble}");
        place.write_patch(&mut recorder, false);
        assert_eq!(place.sh_in(&place.restore(1), "cat a; grep '^[+-].$' ../changes.patch"), "2\n-1\n+2\n");
    }
}

#[test]
fn a_filter_that_cannot_run_is_named_and_lets_no_plain_text_in() {
    let place = Place::new();
    place.sh(&format!("{REPOSITORY}; echo '*.key filter=vault' > .gitattributes; echo plain > a.key"));
    place.sh("git config filter.vault.clean 'no-such-vault encrypt'; git config filter.unused.clean no-such-program");
    let missing = place.recorder().record(0).unwrap().checkpoint.missing;
    assert_eq!(missing, ["the git filter vault (the image lacks no-such-vault, so git cannot add its files)"]);
    let fork = place.restore(0);
    place.archive(0).user_git().install(&place.path(".gitconfig"), &fork).unwrap();
    assert_eq!(place.sh_in(&fork, "git add a.key 2>/dev/null || echo refused"), "refused\n");

    place.sh("git config filter.vault.clean cat; mkdir -p .git/git-crypt/keys; echo KEY > .git/git-crypt/keys/default");
    let missing = place.recorder().record(0).unwrap().checkpoint.missing;
    assert_eq!(missing, ["the git filter vault (its key or script in .git is not stored)"]);
    assert!(!place.restore(0).join(".git/git-crypt").exists());
}

#[test]
fn the_patch_applies_to_filtered_and_sparse_checkouts() {
    let place = Place::new();
    place.sh(
        "git init -q -b main; git config filter.strip.clean 'grep -v output'; echo '*.nb filter=strip' > .gitattributes
         printf 'code\\noutput\\n' > a.nb; mkdir in out; echo 1 > in/a; echo 1 > out/b; git add .; git commit -qm first
         git clone -q . ../full; git sparse-checkout set in",
    );
    let mut recorder = place.recorder();
    recorder.record(0).unwrap();
    place.sh("echo more >> a.nb; git sparse-checkout set out");
    recorder.record(1).unwrap();
    place.write_patch(&mut recorder, false);
    for checkout in [place.restore(0), place.path("full")] {
        let applied = place.sh_in(&checkout, "git apply ../changes.patch; cat a.nb in/a");
        assert_eq!(applied, "code\noutput\nmore\n1\n");
    }
}

#[test]
fn the_patch_is_for_the_repository_that_the_agent_works_in() {
    let place = Place::new();
    place.sh(&format!("{REPOSITORY}; mkdir -p web inner/src; cd inner; {REPOSITORY}"));
    for (subdir, path) in [("web", "web/new\n"), ("inner/src", "src/new\n")] {
        let options = Options { subdir: Some(subdir.into()), ..in_container() };
        let mut recorder = Recorder::new(&place.workspace, &place.dir, options);
        recorder.record(0).unwrap();
        place.sh(&format!("echo 1 > {subdir}/new"));
        place.write_patch(&mut recorder, false);
        assert_eq!(place.sh_in(&place.path(""), "git apply --numstat changes.patch | cut -f3"), path);
    }
}

#[test]
fn large_files_are_named_and_never_hold_up_the_small_ones() {
    let place = Place::new();
    place.sh("git init -q; truncate -s 3MB tracked; git add .; mkdir data; echo small > grows
              for i in $(seq 26); do truncate -s 2MB data/$i; done; truncate -s 3MB huge; sleep 0.1");
    let mut recorder = Recorder::new(&place.workspace, &place.dir, Options { max_file_mb: 2, ..in_container() });
    let warnings = [
        "checkpoints hold 52 MB that git does not track: data/ (52 MB); .gitignore keeps files out",
        "a fork will lack huge (3 MB, and HX_MAX_FILE_MB is 2)",
    ];
    assert_eq!(recorder.record(0).unwrap().warnings, warnings);

    place.sh("echo fix > fix; truncate -s 3MB grows; truncate -s 2MB built; rm data/1");
    let in_patch = || place.sh("git apply --numstat ../changes.patch | cut -f3");
    assert_eq!(place.write_patch(&mut recorder, true), ["built", "data/1"]);
    assert_eq!(in_patch(), "fix\n");
    assert_eq!(place.write_patch(&mut recorder, false), [""; 0]);
    assert_eq!(in_patch(), "built\ndata/1\nfix\n");
}

#[test]
fn on_the_host_git_leads_nowhere_else_and_runs_nothing() {
    let place = Place::new();
    place.sh(&format!(
        "git init -q ../other; git -C ../other commit -q --allow-empty -m private; echo private > ../private
         {REPOSITORY}; mkdir inner; echo 'gitdir: ../../other/.git' > inner/.git; ln -sf ../../../private .git/info/exclude
         for key in core.fsmonitor filter.x.clean gpg.program; do git config $key 'touch ../ran'; done
         git config log.showSignature true; echo '* filter=x' > .gitattributes; touch a"
    ));
    let options = Options { reach: Reach::Host(Vec::new()), ..Options::default() };
    let missing = Recorder::new(&place.workspace, &place.dir, options).record(0).unwrap().checkpoint.missing;
    assert_eq!(missing[1], "inner/.git (git cannot read it here: it leads out of the workspace)");
    assert!(!place.path("ran").exists());
    assert_eq!(place.sh_in(&place.restore(0), "ls -A inner .git/info"), ".git/info:\n\ninner:\n");
}

#[test]
fn a_damaged_or_swapped_pack_is_refused_by_name() {
    let place = Place::new();
    place.sh("echo 1 > a");
    place.recorder().record(0).unwrap();
    let (index, folders) = (index_in(&place.dir, 0), || Folders::new([&place.dir]));
    for name in index.files(&folders()).unwrap() {
        let (path, aside) = (place.dir.join(&name), place.path("aside"));
        fs::rename(&path, &aside).unwrap();
        for spoil in ["{ cat ../aside; echo; } >", "ln -s ../aside", "mkfifo", ": >"] {
            place.sh_in(&place.dir, &format!("{spoil} {name}"));
            let read = Archive::open(&index, folders()).and_then(|archive| archive.read("a".as_ref()));
            assert!(read.unwrap_err().to_string().contains(&name), "{spoil}");
            fs::remove_file(&path).unwrap();
        }
        fs::rename(&aside, &path).unwrap();
    }
}
