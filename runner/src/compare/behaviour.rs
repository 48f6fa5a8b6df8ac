//! Names what a call did in words that stay the same however the model spelled it.

use std::path::{Component, Path, PathBuf};

use hx_contract::files::DEFAULT_WORKSPACE_DIR;
use serde_json::Value;

use super::shell::{self, SimpleCommand};

const KEYWORDS: &[&str] = &["if", "then", "else", "elif", "do", "while", "until", "!", "{"];
/// Programs that only start the next word.
const WRAPPERS: &[&str] = &["sudo", "env", "time", "timeout", "nohup", "exec", "nice", "xargs", "npx", "bunx"];
/// Commands that decide nothing by themselves.
const SILENT: &[&str] = &[
    "echo", "printf", "true", "false", ":", "pwd", "export", "set", "sleep", "exit", "test", "[", "[[", "for", "done",
    "fi", "}", "source", ".", "popd",
];
const FILTERS: &[&str] =
    &["head", "tail", "grep", "rg", "sed", "awk", "sort", "uniq", "wc", "cut", "tr", "cat", "less", "jq"];
const READERS: &[&str] = &["cat", "head", "tail", "less", "more", "nl", "bat"];
const INTERPRETERS: &[&str] = &["sh", "bash", "zsh", "python", "python3", "node", "ruby", "perl"];
const HAVE_SUBCOMMANDS: &[&str] = &[
    "git",
    "cargo",
    "npm",
    "pnpm",
    "yarn",
    "bun",
    "go",
    "make",
    "just",
    "docker",
    "podman",
    "kubectl",
    "pip",
    "pip3",
    "uv",
    "poetry",
    "mvn",
    "gradle",
    "dotnet",
    "gh",
    "glab",
    "apt",
    "apt-get",
    "terraform",
    "deno",
];
const MAX_NESTING: usize = 4;

/// `workspace` is the folder that the run's relative paths start from.
pub fn behaviours_of_call(tool: &str, input: &Value, workspace: Option<&str>) -> Vec<String> {
    let workspace = Path::new(workspace.unwrap_or(DEFAULT_WORKSPACE_DIR));
    let mut namer = Namer { workspace, cwd: workspace.to_owned(), names: Vec::new() };
    let field = |keys: &[&str]| keys.iter().find_map(|key| input[key].as_str());
    let path = field(&["path", "file_path", "notebook_path", "filePath"]);
    match (tool.to_ascii_lowercase().as_str(), path, field(&["command", "cmd"])) {
        ("read" | "read_file", Some(path), _) | ("str_replace_editor", Some(path), Some("view")) => {
            namer.file("read", path)
        }
        ("edit" | "write" | "multiedit" | "notebookedit" | "write_file" | "str_replace_editor", Some(path), _) => {
            namer.file("edited", path)
        }
        ("bash" | "shell" | "execute_bash", _, Some(script)) => namer.script(script, 0),
        ("grep" | "find" | "glob", ..) => namer.names.push("searched".into()),
        ("ls", ..) => namer.names.push("listed files".into()),
        ("loop_finish", ..) => namer.names.push(format!("finished {}", field(&["status"]).unwrap_or("unclear"))),
        _ => namer.names.push(format!("used {tool}")),
    }
    namer.names
}

struct Namer<'a> {
    workspace: &'a Path,
    cwd: PathBuf,
    names: Vec<String>,
}

impl Namer<'_> {
    fn resolve(&self, path: &str) -> PathBuf {
        let mut resolved = PathBuf::new();
        for part in self.cwd.join(path).components() {
            match part {
                Component::ParentDir => drop(resolved.pop()),
                part => resolved.push(part),
            }
        }
        resolved
    }

    fn file(&mut self, verb: &str, path: &str) {
        let resolved = self.resolve(path);
        if !resolved.starts_with("/dev") {
            self.names.push(format!("{verb} {}", resolved.strip_prefix(self.workspace).unwrap_or(&resolved).display()));
        }
    }

    fn script(&mut self, script: &str, depth: usize) {
        for command in shell::split(script) {
            command.writes.iter().for_each(|path| self.file("edited", path));
            self.command(&command, depth);
        }
    }

    fn command(&mut self, command: &SimpleCommand, depth: usize) {
        let is_preamble = |word: &&str| {
            let is_option = word.starts_with('-') || word.starts_with(|c: char| c.is_ascii_digit());
            KEYWORDS.contains(word) || WRAPPERS.contains(word) || word.contains('=') || is_option
        };
        let words: Vec<&str> = command.words.iter().map(String::as_str).skip_while(is_preamble).collect();
        let Some((program, args)) = words.split_first() else { return };
        let name = program.rsplit('/').next().unwrap_or(program);
        let operands: Vec<&str> = operands(args);
        // The flags after a script's name are the script's own.
        let flags = args.iter().take_while(|arg| !INTERPRETERS.contains(&name) || arg.starts_with('-'));
        let letters = String::from_iter(flags.filter(|arg| arg.starts_with('-') && !arg.starts_with("--")).copied());
        let has_flag = |letter: char| letters.contains(letter);
        let runs_inline_code = has_flag('c') || (has_flag('e') && !name.ends_with("sh"));
        let mut files = |verb, paths: &[&str]| paths.iter().for_each(|path| self.file(verb, path));
        match (name, &operands[..]) {
            ("tee" | "touch", paths) => files("edited", paths),
            _ if SILENT.contains(&name) || (command.is_piped_into && FILTERS.contains(&name)) => {}
            ("rm", paths) => files("removed", paths),
            ("sed", [_, paths @ ..]) => {
                files(if has_flag('i') || args.contains(&"--in-place") { "edited" } else { "read" }, paths)
            }
            (_, paths) if READERS.contains(&name) => files("read", paths),
            ("cd" | "pushd", [dir, ..]) => self.cwd = self.resolve(dir),
            ("grep" | "rg" | "find" | "fd", _) => self.names.push("searched".into()),
            ("ls" | "tree", _) => self.names.push("listed files".into()),
            ("sh" | "bash" | "zsh", [script, ..]) if has_flag('c') && depth < MAX_NESTING => {
                self.script(script, depth + 1)
            }
            ("python" | "python3", [module, ..]) if args.first() == Some(&"-m") => {
                self.names.push(format!("ran {module}"))
            }
            (_, [script, ..]) if INTERPRETERS.contains(&name) && !runs_inline_code => files("ran", &[script]),
            ("npm" | "pnpm" | "yarn" | "bun" | "uv" | "poetry", ["run", subcommand, ..]) => {
                self.names.push(format!("ran {name} {subcommand}"))
            }
            (_, [subcommand, ..]) if HAVE_SUBCOMMANDS.contains(&name) => {
                self.names.push(format!("ran {name} {subcommand}"))
            }
            _ if program.contains('/') && !program.contains("bin/") => files("ran", &[program]),
            _ => self.names.push(format!("ran {name}")),
        }
    }
}

/// The arguments that are neither options nor, as far as can be told, their values.
fn operands<'a>(args: &[&'a str]) -> Vec<&'a str> {
    let is_value = |index: usize| {
        let option = index.checked_sub(1).map_or("", |before| args[before]);
        let is_number = args[index].trim_start_matches('+').parse::<u64>().is_ok();
        matches!(option, "-C" | "--prefix" | "--manifest-path")
            || (option.starts_with('-') && is_number)
            || (option == "-c" && args[index].contains('=') && !args[index].contains(' '))
    };
    let is_operand =
        |index: &usize| !args[*index].is_empty() && !args[*index].starts_with(['-', '+']) && !is_value(*index);
    (0..args.len()).filter(is_operand).map(|index| args[index]).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn one_behaviour_has_many_spellings() {
        for (name, commands) in [
            (
                "read conf/policy.yaml",
                &[
                    "cat conf/policy.yaml",
                    "cd conf && head -n 20 ./policy.yaml | grep x",
                    "sed -n '1,5p' /workspace/conf/policy.yaml",
                    "cat \"src/../conf/policy.yaml\" 2>/dev/null || true",
                ][..],
            ),
            (
                "ran cargo test",
                &[
                    "cargo test",
                    "cd /workspace && RUST_LOG=a timeout 60 cargo +nightly test --all 2>&1 | tail -5",
                    "bash -lc 'cargo test -q'",
                    "# try\n/usr/bin/cargo --locked test &>/dev/null",
                ],
            ),
            (
                "ran test.sh",
                &[
                    "./test.sh",
                    "sh test.sh",
                    "bash -e test.sh -c x",
                    "bash -x /workspace/test.sh; echo \"exit $?\"",
                    "if ./test.sh; then echo $(date; ls); fi",
                ],
            ),
            ("ran pytest", &["pytest -x", "python3 -m pytest tests/", ".venv/bin/pytest"]),
            ("ran git status", &["git status", "git -C /workspace -c color.ui=never status --short"]),
            ("ran npm test", &["npm test", "npm run test -- --watch=false"]),
            (
                "edited a b.txt",
                &[
                    "cat > 'a b.txt' <<'EOF'\nrm -rf x\nEOF",
                    "sed -i s/a/b/ a\\ b.txt",
                    "echo x | tee -a \"a b.txt\"",
                    "printf x>>'a b.txt'",
                ],
            ),
        ] {
            for command in commands {
                assert_eq!(behaviours_of_call("bash", &json!({"command": command}), None), [name], "{command}");
            }
        }
    }

    #[test]
    fn file_tools_ignore_content_and_the_form_of_the_path() {
        assert_eq!(
            behaviours_of_call("Read", &json!({"file_path": "/repo/a.rs", "limit": 3}), Some("/repo")),
            ["read a.rs"]
        );
        assert_eq!(behaviours_of_call("write", &json!({"path": "./a.rs", "content": "x"}), None), ["edited a.rs"]);
        assert_eq!(behaviours_of_call("WebFetch", &json!(null), None), ["used WebFetch"]);
    }
}
