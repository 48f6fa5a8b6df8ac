//! The commands of a page, and what it says that they print.
//!
//! - A command stands in a `console` block after `$ `, and a `\` at the end of a line continues it.
//! - The lines below it are a part of its output. `…` stands for what is left out.
//! - It must exit with 0, unless `$ echo $?` follows and shows another code.
//! - The only other kind of block is `yaml`, so no command can go untried.

use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use crate::support::read;

pub struct Page {
    pub path: String,
    pub steps: Vec<Step>,
    /// The commands of hx that its sentences name.
    pub mentions: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct Step {
    pub command: String,
    pub shown: Vec<String>,
    pub exit_code: i32,
}

pub fn book() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs")
}

impl Page {
    pub fn read(path: &str) -> Self {
        Self::parse(path, &read(book().join(path))).unwrap_or_else(|why| panic!("docs/{path}: {why}"))
    }

    fn parse(path: &str, markdown: &str) -> Result<Self, String> {
        let mut page = Self { path: path.to_owned(), steps: Vec::new(), mentions: Vec::new() };
        let mut events = Parser::new(markdown);
        while let Some(event) = events.next() {
            match event {
                Event::Code(code) if code.starts_with("hx ") => page.mentions.push(code.into_string()),
                Event::Start(Tag::CodeBlock(kind)) => {
                    let mut block = String::new();
                    while let Some(Event::Text(text)) = events.next() {
                        block += &text;
                    }
                    match kind {
                        CodeBlockKind::Fenced(language) if &*language == "console" => page.steps.extend(steps(&block)?),
                        CodeBlockKind::Fenced(language) if &*language == "yaml" => {}
                        _ => return Err(format!("this would not be run, so put it in a console block:\n{block}")),
                    }
                }
                _ => {}
            }
        }
        Ok(page)
    }
}

fn steps(block: &str) -> Result<Vec<Step>, String> {
    let mut steps: Vec<Step> = Vec::new();
    let mut lines = block.lines();
    while let Some(line) = lines.next() {
        match (line.strip_prefix("$ "), steps.last_mut()) {
            (Some("echo $?"), Some(step)) => {
                let code = lines.next().and_then(|code| code.parse().ok());
                step.exit_code = code.ok_or("no exit code follows `echo $?`")?;
            }
            (Some(command), _) => steps.push(Step { command: command.to_owned(), shown: Vec::new(), exit_code: 0 }),
            (None, Some(step)) if step.command.ends_with('\\') => step.command += &format!("\n{line}"),
            (None, Some(step)) => step.shown.push(line.to_owned()),
            (None, None) => return Err(format!("no command comes before this line: {line}")),
        }
    }
    Ok(steps)
}

#[test]
fn a_command_is_either_run_or_refused() {
    let page = Page::parse("", "```console\n$ hx \\\n  test\nWorse\n$ echo $?\n1\n```").unwrap();
    assert_eq!(page.steps, [Step { command: "hx \\\n  test".into(), shown: vec!["Worse".into()], exit_code: 1 }]);
    for unrun in ["    hx test", "```sh\nhx test\n```", "```\n$ hx test\n```", "```console\nhx test\n```"] {
        assert!(Page::parse("", unrun).is_err(), "{unrun}");
    }
}
