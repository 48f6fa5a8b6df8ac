//! `docs/reference/cli.md` ends with every command's `--help`.

use crate::support::sandbox::Sandbox;
use crate::support::*;

const MARKER: &str = "<!-- The rest is generated from the code by the `cli` tests. -->\n";

fn help(sandbox: &Sandbox, command: &str) -> String {
    let help = sandbox.hx(&format!("{command} -h"), 0).stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name));
    let below = String::from_iter(names.map(|name| self::help(sandbox, &format!("{command} {name}"))));
    match command.is_empty() || below.is_empty() {
        true => format!("\n### hx{command}\n\n```text\n{help}```\n{below}"),
        false => below,
    }
}

#[test]
fn the_reference_is_current() {
    let path = fixture("../../../docs/reference/cli.md");
    let page = read(&path);
    let (written, _) = page.split_once(MARKER).unwrap();
    assert_current(&path, &format!("{written}{MARKER}{}", help(&crate::sandbox().var("COLUMNS", 110), "")));
}

#[test]
fn completions_know_the_commands() {
    let sandbox = crate::sandbox();
    std::fs::write(sandbox.path("hx.bash"), sandbox.hx("completions bash", 0).stdout).unwrap();
    let completed =
        sandbox.sh(". ../hx.bash; COMP_WORDS=(hx run ca); COMP_CWORD=2; _hx hx ca run; echo ${COMPREPLY[*]}");
    assert_eq!(completed, "cancel\n");
}
