//! `hx edit`, with shell commands for editors.

use crate::support::sandbox::Sandbox;
use crate::support::*;
use crate::{sandbox, session};

fn with_editor(script: &str) -> Sandbox {
    let sandbox = sandbox().var("EDITOR", "false").var("VISUAL", "sh ../editor");
    std::fs::write(sandbox.path("editor"), script).unwrap();
    sandbox
}

#[test]
fn the_editor_opens_on_the_turns_around_the_anchor() {
    let sandbox = with_editor(r#"cat "$1"; printf 'Use new.yaml.\r\n' >> "$1""#);
    insta::assert_snapshot!(session(&sandbox, &["edit claude.jsonl --anchor a1"]) + &sandbox.sh("ls; cat patch.md"));
}

#[test]
fn an_untouched_or_empty_patch_is_refused() {
    for script in ["true", r#": > "$1""#] {
        let sandbox = with_editor(script);
        sandbox.hx("edit claude.jsonl", 2).complains("the patch is empty");
        assert_eq!(sandbox.sh("ls"), "claude.jsonl\n");
    }
}

#[test]
fn no_text_is_lost() {
    let sandbox = with_editor(r#"printf 'role: robot\n---\nmy careful words' > "$1""#);
    sandbox.hx("edit claude.jsonl", 2).complains("line 1").complains("your text is kept in");
    assert_contains(&sandbox.sh("cat patch-draft-*.md"), "my careful words");

    sandbox.hx("edit claude.jsonl --message first", 0);
    sandbox.hx("edit claude.jsonl --message second", 0);
    assert_eq!(sandbox.sh("tail -qn 1 patch.md.bak patch.md"), "first\nsecond\n");
    sandbox.hx("edit claude.jsonl --message oops --out claude.jsonl", 2).complains("is not a patch file");
}
