//! Puts the hook into an agent's settings and takes it out again. Nothing else in that file changes.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use hx_contract::agent::Agent;
use serde::Serialize;
use serde_json::{Value, json};

use super::hook::DEADLINE;
use crate::error::{AboutPath, Error, Result};
use crate::home::{Home, create_private_dir};
use crate::store::replace_file;
use crate::transcript::dialect::{self, Hooks};

/// The agent would take output as context, and an exit code as an order to stop. So it gets neither, even once hx
/// is gone. This ending also tells our hook from the user's.
const ENDING: &str = " record hook >/dev/null 2>&1 || true";

pub struct HookSettings {
    pub agent: Agent,
    pub hooks: Hooks,
    /// The file as it is. It is empty if there is none.
    pub text: String,
    settings: Value,
}

/// The agent's shell may have neither hx on its `PATH` nor `HX_HOME`.
pub fn command(home: &Home) -> Result<String> {
    let program = std::env::current_exe().cannot("find", "hx".as_ref())?;
    let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).map(String::from).cannot("name", path);
    Ok(format!("env HX_HOME={} {}{ENDING}", quoted(home.path())?, quoted(&program)?))
}

fn our_command(handler: &Value) -> Option<&str> {
    handler["command"].as_str().filter(|command| command.ends_with(ENDING))
}

/// Drops the items that `strip` emptied, and none that were empty before.
fn strip_list(list: &mut Value, mut strip: impl FnMut(&mut Value) -> bool) -> bool {
    let Some(items) = list.as_array_mut().filter(|items| !items.is_empty()) else { return false };
    items.retain_mut(|item| !strip(item));
    items.is_empty()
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
        let broken =
            |why: String| Error::usage(format!("{} {why}", hooks.file.display())).hint("mend it; hx changed nothing");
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
        let mut settings = self.settings.clone();
        if let Some(events) = settings.get_mut("hooks").and_then(Value::as_object_mut).filter(|it| !it.is_empty()) {
            let strip_group = |group: &mut Value| {
                group.get_mut("hooks").is_some_and(|list| strip_list(list, |handler| our_command(handler).is_some()))
            };
            events.retain(|_, groups| !strip_list(groups, strip_group));
            if events.is_empty() {
                settings.as_object_mut().map(|settings| settings.shift_remove("hooks"));
            }
        }
        for (event, command) in self.hooks.events.iter().filter_map(|event| Some((*event, command?))) {
            let handler = json!({"type": "command", "command": command, "timeout": DEADLINE.as_secs() + 2});
            let groups = &mut settings["hooks"][event];
            let others = groups.as_array().cloned().unwrap_or_default();
            *groups = others.into_iter().chain([json!({"hooks": [handler]})]).collect();
        }
        if settings == self.settings { self.text.clone() } else { self.in_the_files_layout(&settings) }
    }

    fn in_the_files_layout(&self, settings: &Value) -> String {
        let indents = self.text.lines().map(|line| &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]);
        let indent = indents.into_iter().find(|indent| !indent.is_empty()).unwrap_or("  ");
        let formatter = serde_json::ser::PrettyFormatter::with_indent(indent.as_bytes());
        let mut bytes = Vec::new();
        let written = settings.serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, formatter));
        written.expect("a JSON value can be written to memory");
        let text = String::from_utf8_lossy(&bytes) + "\n";
        if self.text.contains("\r\n") { text.replace('\n', "\r\n") } else { text.into_owned() }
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
