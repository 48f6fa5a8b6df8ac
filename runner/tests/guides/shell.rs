//! Types a page's commands into a shell, as its reader would.

use std::fs;
use std::path::Path;

use crate::example::Example;
use crate::output;
use crate::page::Page;
use crate::support::image;
use crate::support::sandbox::{Printed, Started};

/// The only commands that are passed over, each with the reason.
pub const CANNOT_RUN: [(&str, &str); 2] = [
    ("export ANTHROPIC_API_KEY=…", "the key is the reader's own"),
    ("export OPENAI_API_KEY=…", "the key is the reader's own"),
];

/// With no hx to do it, this leads a page's `podman run` to the scripted model and to the image under test.
const PODMAN: &str = r#"podman() {
  [ "$1" != run ] || set -- run --network host --env ANTHROPIC_BASE_URL "${@:2}"
  command podman "${@/#localhost\/hx-agent/$IMAGE_UNDER_TEST}"
}"#;

pub fn follow(page: &Page, example: &Example) {
    let transcript_file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("guides").join(page.path.replace('/', "-"));
    fs::create_dir_all(transcript_file.parent().unwrap()).unwrap();
    let (mut transcript, mut faults) = (String::new(), Vec::new());
    for step in page.steps.iter().filter(|step| CANNOT_RUN.iter().all(|(command, _)| *command != step.command)) {
        let Printed { code, stdout, .. } = run(&step.command, example);
        let printed = stdout.replace(example.root.to_str().unwrap(), "/home/you");
        transcript += &format!("$ {}\n{printed}", step.command);
        fs::write(&transcript_file, &transcript).unwrap();
        if code != Some(step.exit_code) {
            faults.push(format!("`{}` exited with {code:?}, and not {}", step.command, step.exit_code));
        }
        for line in output::missing(&step.shown, &printed) {
            faults.push(format!("`{}` did not print: {line}", step.command));
        }
    }
    assert!(faults.is_empty(), "{transcript}\ndocs/{} is wrong:\n{}", page.path, faults.join("\n"));
    example.sandbox.assert_nothing_is_left();
}

fn run(command: &str, example: &Example) -> Printed {
    let script = format!("exec 2>&1; set -e -o pipefail\n{PODMAN}\n{command}");
    let mut shell = example.sandbox.wrapped(&["bash", "-c", &script], "");
    Started::new(shell.env("IMAGE_UNDER_TEST", image())).wait()
}
