//! Puts the hook into an agent's settings and takes it out again. Nothing else in that file changes.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use hx_contract::agent::Agent;
use serde_json::{Value, json};

use super::hook::DEADLINE;
use super::json_edit::{self, Step};
use crate::error::{AboutPath, Error, Result};
use crate::machine::home::{Home, create_private_dir};
use crate::machine::store::replace_file;
use crate::recorded::transcript::dialect::{self, Hooks};

/// The agent would take output as context, and an exit code as an order to stop. So it gets neither, even once hx
/// is gone. This ending also tells our hook from the user's.
const ENDING: &str = " record hook >/dev/null 2>&1 || true";
/// An upgrade may have moved the program, and then the one on the agent's `PATH` stands in.
const LAUNCHER: &str = r#"test -x "$0" && exec "$0" "$@"; exec hx "$@""#;

pub struct HookSettings {
    pub agent: Agent,
    pub hooks: Hooks,
    /// The file as it is. It is empty if there is none.
    pub text: String,
    settings: Value,
}

/// The agent's shell may have neither hx on its `PATH` nor `HX_HOME`.
pub fn command(home: &Home) -> Result<String> {
    let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).map(String::from).cannot("name", path);
    Ok(format!("env HX_HOME={} sh -c '{LAUNCHER}' {}{ENDING}", quoted(home.path())?, quoted(&lasting_path()?)?))
}

/// Package managers keep the program in a folder for each version, and a link to it in a place that stays.
fn lasting_path() -> Result<PathBuf> {
    let program = std::env::current_exe().and_then(fs::canonicalize).cannot("find", "hx".as_ref())?;
    let on_path = Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
    let as_started = std::env::args_os().next().and_then(|name| std::path::absolute(name).ok());
    let mut names = on_path.into_iter().map(|dir| dir.join("hx")).chain(as_started);
    Ok(names.find(|name| name.is_absolute() && name.canonicalize().is_ok_and(|it| it == program)).unwrap_or(program))
}

fn our_command(handler: &Value) -> Option<&str> {
    handler["command"].as_str().filter(|command| command.ends_with(ENDING))
}

/// Each of our handlers, as its event, its group and its place there.
fn our_handlers(settings: &Value) -> Vec<(&str, usize, usize)> {
    let mut found = Vec::new();
    for (event, groups) in settings["hooks"].as_object().into_iter().flatten() {
        for (group, value) in groups.as_array().into_iter().flatten().enumerate() {
            let handlers = value["hooks"].as_array().into_iter().flatten().enumerate();
            found.extend(handlers.filter(|(_, it)| our_command(it).is_some()).map(|(at, _)| (&**event, group, at)));
        }
    }
    found
}

impl HookSettings {
    pub fn load(agent: Agent) -> Result<Self> {
        let hooks = dialect::of(agent).hooks().ok_or_else(|| {
            Error::usage(format!("{} has no hooks that hx can record with", agent.title()))
                .hint("its files are rebuilt from its edits; `hx agent run` checkpoints every turn")
        })?;
        let text = match fs::read_to_string(&hooks.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            read => read.unreadable(&hooks.file)?,
        };
        let broken = |why: String| {
            Error::usage(format!("{} {why}", hooks.file.display())).hint("correct the file; hx changed nothing")
        };
        let settings: Value = match text.trim_start_matches('\u{feff}').trim_end() {
            "" => json!({}),
            json => serde_json::from_str(json).map_err(|cause| broken(format!("is not valid JSON: {cause}")))?,
        };
        let events = &settings["hooks"];
        let has_lists = hooks.events.iter().all(|event| events[event].is_array() || events[event].is_null());
        if !settings.is_object() || !(events.is_object() || events.is_null()) || !has_lists {
            return Err(broken("does not hold its hooks as a list for each event".into()));
        }
        Ok(Self { agent, hooks, text, settings })
    }

    /// Our hook's command, if every event has it.
    pub fn installed_command(&self) -> Option<&str> {
        let on_event = |event: &&str| {
            let groups = self.settings["hooks"][event].as_array()?.iter();
            groups.filter_map(|group| group["hooks"].as_array()).flatten().find_map(our_command)
        };
        self.hooks.events.iter().map(on_event).reduce(Option::and)?
    }

    /// The file with our hook, or with `None` without it.
    pub fn text_with(&self, command: Option<&str>) -> String {
        if command.is_some() && command == self.installed_command() {
            return self.text.clone();
        }
        let mut text = self.text.clone();
        // From the end, so that the others keep their places.
        for (event, group, at) in our_handlers(&self.settings).into_iter().rev() {
            let path = [Step::Key("hooks"), Step::Key(event), Step::Index(group), Step::Key("hooks"), Step::Index(at)];
            json_edit::remove(&mut text, &path);
        }
        let Some(command) = command else { return text };
        if text.trim_start_matches('\u{feff}').trim().is_empty() {
            text = "{}\n".into();
        }
        let handler = json!({"type": "command", "command": command, "timeout": DEADLINE.as_secs() + 2});
        for event in self.hooks.events {
            json_edit::push(&mut text, &["hooks", event], json!({"hooks": [handler]}));
        }
        text
    }

    /// The events that have a hook of ours, each with its command.
    pub fn installed(&self) -> Vec<(&str, &str)> {
        let with_command = |(event, group, at): (_, usize, usize)| {
            Some((event, our_command(&self.settings["hooks"][event][group]["hooks"][at])?))
        };
        our_handlers(&self.settings).into_iter().filter_map(with_command).collect()
    }

    /// A link, as dotfile managers make, stays a link, and the file keeps its mode.
    pub fn save(&self, text: &str) -> Result<()> {
        let path: PathBuf = self.hooks.file.canonicalize().unwrap_or_else(|_| self.hooks.file.clone());
        if fs::read_to_string(&path).unwrap_or_default() != self.text {
            return Err(Error::failure(format!("{} has changed meanwhile", path.display())).hint("run this again"));
        }
        let dir = path.with_file_name("");
        create_private_dir(&dir)?;
        let write = |file: &mut fs::File| {
            file.write_all(text.as_bytes())?;
            if let Ok(old) = fs::metadata(&path) {
                file.set_permissions(old.permissions())?;
            }
            file.sync_all()
        };
        replace_file(&path, write).cannot("write", &path)
    }
}
