//! Repositories in random mixes of the states that people have them in. Git says the same in a fork as in the
//! original, and the patch applies.

use std::fs;

use hx_checkpoint::{Options, Recorder, UserGit};
use serde_json::json;

use crate::{Place, in_container};

/// `HX_TEST_SEEDS=100..400` tries others.
const SEEDS: &str = "0..18";

const ORIGIN: &str = "git init -q -b main $FORMAT ../origin; cd ../origin; git config uploadpack.allowFilter true
    mkdir app lib; echo '*.log' > .gitignore
    for i in 1 2 3 4; do for f in app/a app/b app/c app/d lib/e top; do seq $i 20 > $f; done; git add -A; git commit -qm c$i; done
    git branch other HEAD~1; git tag -am release v1 HEAD~2; cd ../workspace";

const CLONES: [&str; 9] = [
    "git clone -q ../origin .",
    "git clone -q --depth 2 file://$PWD/../origin .",
    "git clone -q --filter=blob:none file://$PWD/../origin .",
    "git clone -q --sparse ../origin .; git sparse-checkout set app",
    "git clone -q --sparse --filter=blob:none file://$PWD/../origin .; git sparse-checkout set --sparse-index app",
    "git clone -q ../origin .; git sparse-checkout set --no-cone '/*' '!/lib'",
    "git clone -q ../origin ../lender; git clone -q --shared ../lender .",
    "git clone -q ../origin ../lender; git -C ../lender worktree add -q ../workspace -b linked",
    // Git before 2.45 has only one format.
    "git clone -q --ref-format=reftable ../origin . || git clone -q ../origin .",
];

/// These commit, so they come before anything is staged.
const HISTORY: [&str; 11] = [
    "git reset -q --hard HEAD~1",
    "git switch -q --detach",
    "echo ahead >> top; git commit -qam ahead",
    "git submodule -q add ../origin app/sub; git commit -qm sub; echo edit >> app/sub/top; echo x > app/sub/a.log",
    "echo '*.bin filter=lfs -text' >> app/.gitattributes; seq 9999 > app/m.bin; seq 77 > app/n.bin; git add app; git commit -qm lfs",
    "echo '*.rot filter=rot' >> app/.gitattributes; git config filter.rot.clean 'tr a-z b-za'; git config filter.rot.smudge 'tr b-za a-z'
     echo 1234 secret > app/k.rot; git add app; git commit -qm rot",
    r"echo '*.dos text eol=crlf' >> app/.gitattributes; printf 'a\r\nb\r\n' > app/w.dos; git add app; git commit -qm dos",
    "echo kept > app/forced.log; git add -f app/forced.log; git commit -qm forced",
    "echo s >> app/a; echo u > app/u; git stash -qu; echo t >> app/b; git stash push -qm named",
    "git config diff.noprefix true; git config status.showStash true; git config core.fileMode false",
    "git update-index --index-version 4; git config core.untrackedCache true; git config index.sparse >/dev/null || git update-index --split-index",
];

const DIVERGE: &str = "git switch -qc side; echo side > app/a; git commit -qm side app/a; git switch -qc ours HEAD~1; echo ours > app/a; git commit -qm ours app/a";
const CONFLICTS: [&str; 6] = ["", "", "", "merge side", "rebase side", "cherry-pick side"];

/// Any of these can happen before the run or in a turn of it.
const EDITS: [&str; 15] = [
    "echo more >> app/b",
    "echo staged >> app/c; git add app/c; echo later >> app/c",
    "echo new > app/new; git add -N app/new",
    "echo gone > app/gone; git add -N app/gone; rm app/gone",
    "git update-index --assume-unchanged app/d; echo unseen >> app/d",
    "git update-index --skip-worktree .gitignore; echo '# unseen' >> .gitignore",
    "mv top app/moved; git add top app/moved",
    "chmod +x app/b; ln -s b app/link; git add app/link",
    "echo x > app/x.log; echo A=1 > app/.envrc; echo u > 'app/größe \"x\"'",
    "git init -q app/inner; cd app/inner; echo 1 > in.log; git add .; git commit -qm inner; echo 2 > in.log",
    "[ ! -f app/m.bin ] || { echo 1 >> app/m.bin; echo 2 >> app/n.bin; git add app/n.bin; }",
    "[ ! -f app/k.rot ] || { sleep 0.02; touch app/k.rot; }",
    r"[ ! -f app/w.dos ] || printf 'c\r\n' >> app/w.dos",
    "[ ! -d app/sub ] || { git -C app/sub commit -qam inside; echo again >> app/sub/app/a; }",
    "refs=$(git rev-parse --git-common-dir)/refs/heads; [ ! -d $refs ] || git rev-parse HEAD | tr 0-9a-f 1-9a-f0 > $refs/broken",
];

const PROBE: &str = "export GIT_AUTHOR_DATE=2030-01-01T00:00Z GIT_COMMITTER_DATE=2030-01-01T00:00Z
    probe() {
      git status; git status --porcelain=v2 --branch; git diff; git diff --cached; git stash list --date=raw
      git ls-files --stage -v; git log -3 --format='%H %s'; git describe --always
      git commit -qam probe --allow-empty; git rev-parse 'HEAD^{tree}'
    }
    for inner in app/sub app/inner; do [ ! -d $inner ] || (cd $inner; probe); done; probe";
const CONTENTS: &str = r"find . \( -name .git -o -name 'x.log' -o -name a.log -o -name .envrc \) -prune -o -type f -exec cksum {} + | sort -k3";

fn check(seed: u64) {
    let (place, mut random) = (Place::new(), fastrand::Rng::with_seed(seed));
    let user_git = json!({"config": [["diff.context", "1"]], "ignore": ".envrc\n", "attributes": ""});
    let user_git: UserGit = serde_json::from_value(user_git).unwrap();
    user_git.install(&place.path(".gitconfig"), &place.workspace).unwrap();

    let format = if random.u8(..4) == 0 { "FORMAT=--object-format=sha256" } else { "FORMAT=" };
    let mut before = vec![format, ORIGIN, CLONES[seed as usize % CLONES.len()]];
    before.extend(HISTORY.iter().filter(|_| random.u8(..5) < 2));
    let conflict = random.choice(CONFLICTS).filter(|it| !it.is_empty()).map(|it| format!("{DIVERGE}; ! git {it}"));
    before.extend(conflict.as_deref());
    let mut turns: [Vec<String>; 3] = [before.iter().map(|it| it.to_string()).collect(), Vec::new(), Vec::new()];
    for edit in EDITS {
        if let Some(turn) = turns.get_mut(random.usize(..6)) {
            turn.push(format!("({edit})"));
        }
    }
    println!("seed {seed}: {turns:#?}");

    let options = Options { user_git, ..in_container() };
    let mut recorder = Recorder::new(&place.workspace, &place.dir, options.clone());
    for (turn, script) in turns.iter().enumerate() {
        place.sh(&script.join("\n"));
        assert_eq!(recorder.record(turn as u64).unwrap().checkpoint.missing, [""; 0]);
    }
    let tree = recorder.last().unwrap().tree.clone();
    place.write_patch(&mut recorder, false);
    let (contents, said) = (place.sh(CONTENTS), place.sh(PROBE));
    fs::remove_dir_all(&place.workspace).unwrap();
    let _ = fs::remove_dir_all(place.path("lender"));

    let fork = place.restore(2);
    assert_eq!(Recorder::new(&fork, &fork, options).tree_hash().unwrap(), tree);
    let said_in_fork = place.sh_in(&fork, PROBE);
    let difference = said.lines().zip(said_in_fork.lines()).find(|(original, fork)| original != fork);
    assert!(said_in_fork == said, "{difference:#?}");
    let start = place.restore(0);
    place.sh_in(&start, "git apply --allow-empty --whitespace=nowarn ../changes.patch");
    assert_eq!(place.sh_in(&start, CONTENTS), contents);
}

#[test]
fn git_says_the_same_in_a_fork() {
    let seeds = std::env::var("HX_TEST_SEEDS").unwrap_or_else(|_| SEEDS.into());
    let (first, end) = seeds.split_once("..").unwrap();
    (first.parse().unwrap()..end.parse().unwrap()).for_each(check);
}
