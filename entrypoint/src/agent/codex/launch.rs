//! Codex's settings, and the request that opens its thread.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use hx_contract::files;
use hx_contract::json::strip_bom;
use serde_json::{Value, json};
use tokio::process::Command;
use uuid::Uuid;

use super::request;
use crate::agent::finish;
use crate::agent::relay::program::{Launch, Opening};

/// The built-in provider would try WebSockets first, which the gateway does not carry.
const PROVIDER: &str = "hx";
const NEVER_MS: u64 = 30 * 24 * 3600 * 1000;

pub fn sessions(launch: &Launch) -> PathBuf {
    launch.home().join("sessions")
}

pub fn prepare(launch: &Launch) -> io::Result<(Command, Value)> {
    // It makes no helper programs, such as apply_patch, in a home that lies inside the temporary folder.
    let own_tmp = launch.home().join("own-tmp");
    fs::create_dir_all(&own_tmp)?;
    fs::write(launch.home().join("config.toml"), toml::to_string(&config(launch)).map_err(io::Error::other)?)?;
    let mut command = launch.command("bin/codex");
    command.arg("app-server").env("CODEX_HOME", launch.home()).env("TMPDIR", own_tmp).env("NO_COLOR", "1");
    command.env_remove("CODEX_API_KEY").env_remove("CODEX_ACCESS_TOKEN");

    let mut tool = finish::tool();
    tool["type"] = "function".into();
    let mut params = json!({
        "model": launch.model, "modelProvider": PROVIDER, "developerInstructions": launch.instructions(),
        "approvalPolicy": "never", "sandbox": "danger-full-access",
    });
    let Opening::Resume(cut) = launch.opening else {
        params["dynamicTools"] = json!([tool]);
        params["ephemeral"] = matches!(launch.opening, Opening::Probe).into();
        return Ok((command, request("thread/start", params)));
    };
    let (id, path) = write_rollout(launch, cut, tool)?;
    params["threadId"] = json!(id);
    params["path"] = json!(path);
    params["excludeTurns"] = true.into();
    Ok((command, request("thread/resume", params)))
}

fn config(launch: &Launch) -> Value {
    let inputs = launch.inputs;
    let losers = launch.skills.losers.iter().map(|file| json!({"path": file, "enabled": false}));
    let mut config = json!({
        "model_provider": PROVIDER,
        // The container is the sandbox.
        "approval_policy": "never",
        "sandbox_mode": "danger-full-access",
        "check_for_update_on_startup": false,
        // A login shell would replace the image's PATH.
        "allow_login_shell": false,
        "analytics": {"enabled": false},
        "feedback": {"enabled": false},
        // The first three fetch from OpenAI. A goal would start turns that the loop did not ask for.
        "features": {"plugins": false, "apps": false, "api_key_model_discovery": false, "goals": false},
        "shell_environment_policy": {
            "ignore_default_excludes": true,
            "set": {"TMPDIR": inputs.vars.text("TMPDIR").unwrap_or("/tmp")},
        },
        "skills": {"config": losers.collect::<Value>()},
        // The relay retries, and waits as long as the run may.
        "model_providers": {PROVIDER: {
            "name": PROVIDER, "base_url": launch.port.url, "env_key": launch.provider.key_var, "wire_api": "responses",
            "request_max_retries": 2, "stream_max_retries": 0, "stream_idle_timeout_ms": NEVER_MS,
        }},
    });
    if let Some(tokens) = inputs.endpoint.as_ref().and_then(|endpoint| endpoint.context) {
        config["model_context_window"] = tokens.into();
    }
    // Marked as untrusted, a project would lose its AGENTS.md too. Left unmarked, it loses only its settings.
    if inputs.settings.trust_project {
        config["projects"] = json!({inputs.workspace_root.to_string_lossy(): {"trust_level": "trusted"}});
    }
    config
}

/// A thread keeps the provider and the tools that its first line names.
fn write_rollout(launch: &Launch, cut: &[u8], tool: Value) -> io::Result<(Uuid, PathBuf)> {
    let mut lines = strip_bom(cut).split_inclusive(|byte| *byte == b'\n');
    let mut first: Value = serde_json::from_slice(lines.next().unwrap_or_default()).unwrap_or_default();
    let id = first["payload"]["id"].as_str().and_then(|id| id.parse::<Uuid>().ok());
    let id = id.ok_or_else(|| io::Error::other("the fork's session is no Codex rollout; fork again"))?;
    first["payload"]["model_provider"] = PROVIDER.into();
    first["payload"]["dynamic_tools"] = json!([tool]);

    let path = sessions(launch).join(format!("rollout-2000-01-01T00-00-00-{id}.jsonl"));
    fs::create_dir_all(sessions(launch))?;
    // The relay knows from the recorded requests when the model is another, and then drops the thinking too.
    let drops_thinking = launch.inputs.fork().is_some_and(|it| it.fork.drop_thinking || it.has(files::REQUESTS));
    let mut rollout = format!("{first}\n").into_bytes();
    for line in lines {
        let changed = with_our_provider(line).or_else(|| without_model_family(line).filter(|_| drops_thinking));
        match changed {
            Some(record) => writeln!(rollout, "{record}")?,
            None => rollout.extend_from_slice(line),
        }
    }
    fs::write(&path, rollout)?;
    Ok((id, path))
}

fn record_with(key: &str, line: &[u8]) -> Option<Value> {
    memchr::memmem::find(line, key.as_bytes())?;
    serde_json::from_slice(line).ok()
}

/// Newer versions name the provider again whenever they note the thread's settings.
fn with_our_provider(line: &[u8]) -> Option<Value> {
    let mut record = record_with("model_provider_id", line)?;
    *record.pointer_mut("/payload/thread_settings/model_provider_id")? = PROVIDER.into();
    Some(record)
}

/// Before it changes to a model that cannot read the old one's thinking, Codex has the conversation summarised.
/// A fork that leaves the thinking out has no need of that, and must keep the conversation.
fn without_model_family(line: &[u8]) -> Option<Value> {
    let mut record = record_with("comp_hash", line)?;
    record.get_mut("payload")?.as_object_mut()?.shift_remove("comp_hash")?;
    Some(record)
}
