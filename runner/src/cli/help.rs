//! The first page of help: the commands grouped by job, in the order that a new user meets them.

use clap::{Command, CommandFactory};

const GROUPS: [(&str, &[&str]); 7] = [
    ("Get started", &["demo", "init", "doctor"]),
    ("Run an agent", &["agent", "run"]),
    ("Test your instructions", &["case", "test", "learn", "trim"]),
    ("Find and fix a failure", &["blame", "fix", "replay", "edit"]),
    ("Look at sessions and results", &["sessions", "view", "diff", "report", "grade", "cost"]),
    ("Record and export sessions", &["record", "fork"]),
    ("Housekeeping", &["experiment", "image", "completions"]),
];
const WHERE_TO_BEGIN: &str =
    "New to hx? Run `hx demo`, which needs no API key, and then `hx init` in your own repository.";
const EXAMPLES: &str = "\
Examples:
  hx init                            set up this repository
  hx case mine                       make cases from merged commits
  hx test --try-change origin/main   did an edit of the instructions make a case worse?
  hx fix last                        find a line for AGENTS.md that fixes the last run

`hx COMMAND --help` explains a command and gives examples.";

/// clap has no headings for subcommands, so the page lists them itself.
pub(super) fn command() -> Command {
    let command = super::Cli::command();
    let (heading, literal) = (*command.get_styles().get_header(), *command.get_styles().get_literal());
    let mut page = format!("{{about}}\n\n{WHERE_TO_BEGIN}\n\n{{usage-heading}} {{usage}}\n");
    for (job, names) in GROUPS {
        page += &format!("\n{heading}{job}:{heading:#}\n");
        for listed in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let about = listed.get_about().map(ToString::to_string).unwrap_or_default();
            page += &format!("  {literal}{:<12}{literal:#} {about}\n", listed.get_name());
        }
    }
    page += &format!("\n{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    command.help_template(page).after_help(EXAMPLES)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An example ends where its remark or a redirection begins.
    fn examples_in(help: &str) -> Vec<Vec<String>> {
        let lines = help.lines().skip_while(|line| !line.starts_with("Example"));
        let typed = lines.filter(|line| line.starts_with("  hx ")).filter_map(|line| line.trim().split("  ").next());
        let words = typed.map(|line| shlex::split(line).unwrap_or_else(|| panic!("{line}")));
        words.map(|words| words.into_iter().take_while(|word| !word.starts_with('>')).collect()).collect()
    }

    fn check_examples(command: &mut Command, path: &[String]) {
        let examples = examples_in(&command.render_help().to_string());
        assert!(examples.iter().any(|words| words.starts_with(path)), "{path:?} has no example");
        assert_eq!(examples, examples_in(&command.render_long_help().to_string()), "{path:?}");
        for words in examples {
            if let Err(error) = crate::cli::parse(words.iter().map(Into::into)) {
                panic!("{words:?}: {error}");
            }
        }
        for below in command.get_subcommands_mut().filter(|it| !it.is_hide_set() && it.get_name() != "help") {
            let path = [path, &[below.get_name().to_owned()]].concat();
            check_examples(below, &path);
        }
    }

    #[test]
    fn every_command_has_an_example_that_parses() {
        check_examples(&mut command(), &["hx".to_owned()]);
    }

    #[test]
    fn every_command_is_in_one_group() {
        let command = command();
        let mut all = Vec::from_iter(command.get_subcommands().map(Command::get_name));
        let mut grouped = GROUPS.map(|(_, names)| names).concat();
        all.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, all);
    }
}
