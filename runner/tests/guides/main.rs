//! Runs the commands in the book's guides as they are written, in an example repository and on a scripted model.
//!
//! `page.rs` has the rules for a page. All that a page's commands printed is left in `target/tmp/guides`, to copy from.

#[path = "../support/mod.rs"]
mod support;

mod example;
mod model;
mod output;
mod page;
mod practice;
mod sessions;
mod shell;

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use example::Example;
use page::Page;
use support::sandbox::program;
use support::{assert_contains, succeed};

/// One test for each page, with what the page expects its reader to have done.
macro_rules! pages {
    ($($test:ident: $path:literal after [$($step:ident),*],)*) => {
        const PAGES: &[&str] = &[$($path),*];
        $(#[test]
        fn $test() {
            let example = Example::temporary();
            $(example.$step();)*
            shell::follow(&Page::read($path), &example);
        })*
    };
}

pages! {
    set_up: "start/set-up.md" after [],
    first_run: "start/first-run.md" after [set_up],
    suite: "guides/suite.md" after [set_up],
    compare: "guides/compare.md" after [set_up, add_cases],
    gate: "guides/gate.md" after [set_up, add_cases],
    fix: "guides/fix.md" after [set_up],
    learn: "guides/learn.md" after [set_up],
    trim: "guides/trim.md" after [set_up, add_cases],
    replay: "guides/replay.md" after [set_up],
    ci: "guides/ci.md" after [set_up, add_cases, record_a_run],
    container: "guides/container.md" after [],
}

/// `make test-install` tries the ways to install.
const NOT_FOLLOWED: &str = "start/install.md";

#[test]
fn pages_are_all_followed() {
    let mut written = BTreeSet::new();
    for folder in ["start", "guides"] {
        let entries = fs::read_dir(page::book().join(folder)).unwrap();
        written.extend(entries.map(|entry| format!("{folder}/{}", entry.unwrap().file_name().display())));
    }
    written.remove(NOT_FOLLOWED);
    assert_eq!(written, PAGES.iter().map(ToString::to_string).collect());

    let commands = BTreeSet::from_iter(PAGES.iter().flat_map(|path| Page::read(path).steps).map(|step| step.command));
    for (command, _) in shell::CANNOT_RUN {
        assert!(commands.contains(command), "no page has `{command}` any more");
    }
}

#[test]
fn sentences_name_only_commands_and_flags_that_exist() {
    for mention in BTreeSet::from_iter(PAGES.iter().flat_map(|path| Page::read(path).mentions)) {
        let words = Vec::from_iter(mention.split(' ').skip(1));
        let command = words.iter().take_while(|word| !word.starts_with('-'));
        let help = succeed(Command::new(program()).args(command).arg("--help"));
        for flag in words.iter().filter(|word| word.starts_with("--")) {
            assert_contains(&help, flag);
        }
    }
}
