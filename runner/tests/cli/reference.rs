//! `docs/reference/cli.md` ends with every command's `--help`.

use std::collections::BTreeMap;

use crate::support::sandbox::Sandbox;
use crate::support::*;

const MARKER: &str = "<!-- The rest is generated from the code by the `cli` tests. -->\n";

/// The groups of flags that many commands have. The page prints each once.
const SHARED: [&str; 3] = ["Sampling", "Grading", "Container"];

/// The help of each command that does something itself, in the order that its parent lists them.
fn pages(sandbox: &Sandbox, command: &str) -> Vec<(String, String)> {
    let help = sandbox.hx(&format!("{command} -h"), 0).stdout;
    let lists_commands = |section: &&str| match command {
        "" => !section.starts_with("Options:") && !section.starts_with("Examples:"),
        _ => section.starts_with("Commands:"),
    };
    let listed = help.split("\n\n").filter(lists_commands).flat_map(str::lines);
    let names = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name));
    let mut all = Vec::from_iter(names.flat_map(|name| pages(sandbox, &format!("{command} {name}"))));
    if command.is_empty() || all.is_empty() {
        all.insert(0, (command.to_owned(), help));
    }
    all
}

fn reference(sandbox: &Sandbox) -> String {
    let (mut text, mut shared) = (String::new(), BTreeMap::new());
    for (command, help) in pages(sandbox, "") {
        let (mut own, mut links) = (Vec::new(), Vec::new());
        for section in help.trim_end().split("\n\n").filter(|section| !section.starts_with("Output:")) {
            if let Some(name) = SHARED.into_iter().find(|name| section.starts_with(&format!("{name}:"))) {
                assert_eq!(*shared.entry(name).or_insert_with(|| section.to_owned()), section, "hx{command}");
                links.push(format!("[{0}](#{0}-flags)", name.to_lowercase()));
                continue;
            }
            let lines = Vec::from_iter(section.lines().filter(|line| !line.starts_with("  -h, --help")));
            if lines != ["Options:"] {
                own.push(lines.join("\n"));
            }
        }
        text += &format!("\n## hx{command}\n\n```text\n{}\n```\n", own.join("\n\n"));
        if !links.is_empty() {
            text += &format!("\nIt also takes these shared flags: {}.\n", links.join(", "));
        }
    }
    for name in SHARED {
        text += &format!("\n## {name} flags\n\n```text\n{}\n```\n", shared[name].split_once('\n').unwrap().1);
    }
    text
}

#[test]
fn the_reference_is_current() {
    let path = fixture("../../../docs/reference/cli.md");
    let page = read(&path);
    let (written, _) = page.split_once(MARKER).unwrap();
    assert_current(&path, &format!("{written}{MARKER}{}", reference(&crate::sandbox().var("COLUMNS", 110))));
}

#[test]
fn completions_know_the_commands() {
    let sandbox = crate::sandbox();
    std::fs::write(sandbox.path("hx.bash"), sandbox.hx("completions bash", 0).stdout).unwrap();
    let completed =
        sandbox.sh(". ../hx.bash; COMP_WORDS=(hx run ca); COMP_CWORD=2; _hx hx ca run; echo ${COMPREPLY[*]}");
    assert_eq!(completed, "cancel\n");
}
