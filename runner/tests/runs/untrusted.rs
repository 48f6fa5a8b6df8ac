//! The agent can write to its output folder and its workspace. The host acts on nothing that it plants there.

use crate::support::sandbox::*;
use crate::support::scripts::PATCH;
use crate::support::*;

#[test]
fn planted_links_hooks_and_manifests_do_nothing_on_the_host() {
    let outside = tempfile::tempdir().unwrap();
    sh(outside.path(), "echo private words > private; echo untouched > victim");
    let plant = format!(
        r#"host={}
        printf '#!/bin/sh\n[ ! -d %s ] || touch %s/ran\n' $host $host > .git/evil; chmod +x .git/evil
        mkdir -p .git/hooks; for hook in post-checkout post-index-change reference-transaction; do cp .git/evil .git/hooks/$hook; done
        for key in core.fsmonitor core.pager diff.external filter.x.clean; do git config $key .git/evil; done
        echo '* filter=x' > .gitattributes; ln -s $host/private link
        cd /output; ln -s $host/victim container.json; ln -s $host/private check.json; cp -r /workspace/.git .git
        echo '{{"image": "evil"}}' > /tmp/forged
        cp /tmp/forged manifest.json || mv /tmp/forged manifest.json || rm manifest.json || echo manifest held"#,
        outside.path().display()
    );
    let sandbox = Sandbox::new(by_turn(vec![bash(&plant), done()]));
    sandbox.sh("git init -q; touch a; git add a; git commit -qm first");
    let run = sandbox.run_dir(&sandbox.json("agent run --prompt 'do the task'", 0));
    assert!(sandbox.model.take_requests()[1].last_text().ends_with("manifest held\n"));
    assert_eq!(read_json(run.join("manifest.json"))["image"], image());

    let mut printed = String::new();
    let replay = format!("replay last {PATCH} --samples 1 --cwd . --check 'cat link'");
    for line in [
        "run diff last",
        "report last --format html",
        "fork last -a turn:1 -o ../fork",
        &replay,
        "report last --format html",
        "run resume last -p more",
    ] {
        printed += &sandbox.hx(line, 0).stdout;
    }
    // An agent that kills the entrypoint leaves links in place of any file.
    let id = run.file_name().unwrap().to_string_lossy();
    let commands = [
        ("changes.patch", format!("run diff {id}")),
        ("session.jsonl", format!("fork {id} -a turn:1 -o ../fork2")),
        ("trace.jsonl", format!("view {id}")),
    ];
    for (name, line) in commands {
        sh(&run, &format!("ln -sf {}/private {name}", outside.path().display()));
        let refusal = sandbox.hx(&line, 10);
        printed += &refusal.complains("symbolic link").stdout;
    }
    sandbox.hx(&format!("run rm {id}"), 0);
    assert!(!printed.contains("private words"));
    assert_eq!(sh(outside.path(), "ls; cat victim"), "private\nvictim\nuntouched\n");
}
