//! Each turn of a changing workspace comes back as it was, and the patch leads from the first to the last.

use std::fs;

use hx_checkpoint::Recorder;

use crate::{Place, in_container};

const FILES: &str = r"find . -mindepth 1 \( -name .git -o -name 'ignored*' \) -prune -o -printf '%p %y %m %l\n' -type f -exec cksum {} \; | sort";
const GIT: &str = "if [ -e .git ]; then git --no-optional-locks status --porcelain --branch; git ls-files --stage; git stash list; git tag
    git for-each-ref refs/heads; git log -n 50 --format=%H 2>&1 || true; git fsck --no-dangling 2>/dev/null; fi";

/// Runs each script as a turn. Returns what the last checkpoint left out.
fn round_trip(turns: &[&str]) -> Vec<String> {
    let place = Place::new();
    let mut recorder = place.recorder();
    let mut expected = Vec::new();
    for (turn, script) in turns.iter().enumerate() {
        place.sh(script);
        let untouched = "find . -type f -exec cksum {} + | sort";
        let before = place.sh(untouched);
        let checkpoint = recorder.record(turn as u64).unwrap().checkpoint;
        assert_eq!(place.sh(untouched), before);
        assert_eq!(checkpoint.missing, [""; 0]);
        expected.push((place.sh(FILES), place.sh(GIT), checkpoint));
    }
    place.write_patch(&mut recorder, false);
    let contents = r"find . \( -name .git -o -name 'ignored*' \) -prune -o -type l -printf '%p %l\n' -o -type f -exec cksum {} \; | sort";
    let final_contents = place.sh(contents);
    fs::remove_dir_all(&place.workspace).unwrap();

    for (turn, (files, git, checkpoint)) in expected.iter().enumerate() {
        let restored = place.restore(turn as u64);
        assert_eq!(&place.sh_in(&restored, FILES), files, "turn {turn}");
        assert_eq!(&place.sh_in(&restored, GIT), git, "turn {turn}");
        let tree = Recorder::new(&restored, &restored, in_container()).tree_hash().unwrap();
        assert_eq!(tree, checkpoint.tree, "turn {turn}");
    }
    let first = place.restore(0);
    place.sh_in(&first, "rm -rf .git; git apply --allow-empty --whitespace=nowarn ../changes.patch");
    assert_eq!(place.sh_in(&first, contents), final_contents);
    expected.pop().unwrap().2.left_out
}

#[test]
fn a_plain_folder_keeps_bytes_modes_and_links() {
    let left_out = round_trip(&[
        r#"printf 'a\r\nb' > crlf; mkdir -p empty d/e; echo x > d/e/f; chmod 600 crlf; ln -s .//d/../crlf link
           echo 'ignored*' > .gitignore; echo y > ignored.log; printf '\0\1' > "$(printf 'odd\377 "na\nme')""#,
        r"printf 'c\r\nd' > crlf; chmod 755 d/e/f; rm link; mkdir link; echo z > link/file; mkfifo ignored-pipe",
        "true",
        "mv d moved; ln -s moved d; rm -r link; echo now-a-file > link; chmod 700 moved",
    ]);
    assert_eq!(left_out, ["ignored-pipe (git-ignored)", "ignored.log (git-ignored)"]);
}

#[test]
fn a_repository_keeps_branches_index_stash_and_conflicts() {
    round_trip(&[
        "git init -q -b main; echo '* text=auto' > .gitattributes; echo one > a",
        r"printf 'x\r\n' > crlf; git add . 2>/dev/null; echo two > a",
        "git commit -qam first; git tag -a v1 -m v1; echo '*.gen' > .gitignore; mkdir g; echo g > g/a.gen; git add -f g/a.gen",
        "git commit -qm forced; git switch -qc side; echo side > a; git commit -qam side; echo s > a; git stash -qu",
        "git switch -q main; echo main > a; git commit -qam main; git merge side >/dev/null || true",
        "echo both > a; git commit -qam merge; git switch -q --detach; git rm -q --cached crlf; echo staged > a; git add a; echo later > a",
    ]);
}

#[test]
fn a_tracked_file_stays_when_a_new_rule_covers_it() {
    round_trip(&[
        "git init -q -b main; mkdir sub; echo one > sub/a.json; git add .; git commit -qm first",
        "echo '*.json' > sub/.gitignore; echo two > sub/a.json",
    ]);
}

#[test]
fn long_history_is_cut_and_nested_repositories_have_their_own_rules() {
    let left_out = round_trip(&[
        "git init -q -b main; for i in $(seq 60); do echo $i > n; git add n; git commit -qm $i; done",
        "git switch -qc old HEAD~57; echo new > n; git commit -qam new",
        "git switch -q main; echo '/ignored*' > .git/info/exclude; mkdir ignored-dir; git init -q ignored-dir/inner",
    ]);
    assert_eq!(left_out, ["ignored-dir (git-ignored)", "git history before the last 50 commits"]);
    let left_out = round_trip(&[
        "echo '*.txt' > .gitignore; git init -q inner; echo kept > inner/a.txt; echo 'ignored*' > inner/.git/info/exclude",
        "echo x > inner/ignored-by-its-own-rule; mkdir -p plain/.git",
        "rm -r inner/ignored*; rm -rf inner/.git; echo '!*.txt' > inner/.gitignore; git init -q --object-format=sha256 inner",
    ]);
    assert_eq!(left_out, [""; 0]);
}

#[test]
fn random_edits_come_back() {
    let mut random = fastrand::Rng::with_seed(7);
    let turns: Vec<String> = (0..25)
        .map(|turn| {
            let [a, b] = [(); 2].map(|()| random.choice(["a", "b", "c"]).unwrap());
            match random.u8(..5) {
                0 => format!("rm -rf {a}; echo {} > {a}", turn % 10),
                1 => format!("[ -d {a} -a ! -L {a} ] || {{ rm -f {a}; mkdir {a}; }}; echo {} > {a}/{b}", turn % 10),
                2 => format!("rm -rf {a}; ln -s {b} {a}"),
                3 => format!("[ -L {a} -o ! -e {a} ] || chmod 7{}0 {a}", turn % 8),
                _ => format!("rm -rf {a}"),
            }
        })
        .collect();
    round_trip(&turns.iter().map(String::as_str).collect::<Vec<_>>());
}
