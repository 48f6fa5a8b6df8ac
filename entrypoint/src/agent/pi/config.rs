//! pi's config folder for this run: the caller's own files, with our settings laid over them.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hx_contract::prices::Rates;
use hx_contract::providers::{Provider, SUBSCRIPTION_TOKEN};
use hx_contract::restricted::{KEY_HOLDER_URL, Route};
use hx_contract::vars::{self, Vars};
use nix::unistd::{AccessFlags, access};
use serde_json::{Map, Value, json};

use super::small_window;
use crate::Stop;
use crate::keys::PLACEHOLDER;
use crate::pi_folder::{callers_agent_dir, read_object};
use crate::setup::{Endpoint, Inputs, SCRATCH};

const WRITE_BACK_INTERVAL: Duration = Duration::from_millis(50);
const DEFAULT_API: &str = "openai-completions";

pub(super) fn agent_dir() -> PathBuf {
    Path::new(SCRATCH).join("pi")
}

/// The tokens in the caller's `auth.json`, each with the name to mask it under.
pub fn stored_secrets(vars: &Vars) -> Vec<(String, String)> {
    let mut secrets = Vec::new();
    let auth = callers_agent_dir(vars).and_then(|dir| fs::read(dir.join("auth.json")).ok());
    let auth: Value = auth.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
    for login in auth.as_object().into_iter().flat_map(|providers| providers.values()) {
        let tokens = ["key", "access", "refresh"].into_iter().filter_map(|field| login[field].as_str());
        secrets.extend(tokens.map(|token| ("auth.json".to_owned(), token.to_owned())));
    }
    secrets
}

pub fn write_config(inputs: &Inputs) -> Result<(), Stop> {
    let dir = agent_dir();
    let callers = callers_agent_dir(&inputs.vars).unwrap_or_default();
    let mut settings = read_object(&callers.join("settings.json"))?;
    let retry = json!({"enabled": true, "maxRetries": inputs.settings.max_retries, "baseDelayMs": 1000});
    // Cache warming would send requests that belong to no turn.
    settings.extend([
        ("retry".into(), retry),
        ("npmCommand".into(), json!(["bun"])),
        ("cacheWarming".into(), json!("off")),
    ]);
    // A local server may read a long prompt for many minutes, and the run's own timeout is limit enough.
    settings.entry("httpIdleTimeoutMs").or_insert(0.into());
    let mut own = Vec::from_iter(models_json(inputs, &callers, &mut settings).map(|models| ("models.json", models)));
    own.push(("settings.json", settings));

    let write = || {
        // A restarted container still has the folder of its first run.
        let _ = fs::remove_dir_all(&dir);
        fs::create_dir_all(&dir)?;
        for (name, content) in own {
            fs::write(dir.join(name), Value::from(content).to_string())?;
        }
        for entry in fs::read_dir(&callers).into_iter().flatten().flatten() {
            let (theirs, ours) = (entry.path(), dir.join(entry.file_name()));
            if ours.exists() {
            } else if theirs.is_file() && access(&theirs, AccessFlags::W_OK).is_err() {
                fs::write(ours, fs::read(theirs)?)?;
            } else if entry.file_name() == "auth.json" && !can_be_locked(&theirs) {
                copy_and_write_back(theirs, ours)?;
            } else {
                // Through a link, a refreshed token reaches the caller's `auth.json`.
                symlink(theirs, ours)?;
            }
        }
        io::Result::Ok(())
    };
    write().map_err(Stop::while_doing("write pi's config"))
}

/// pi makes a lock beside the file even to read it, and the folder that an engine makes for a mounted file is root's.
fn can_be_locked(file: &Path) -> bool {
    fs::canonicalize(file).is_ok_and(|file| file.parent().is_some_and(|dir| access(dir, AccessFlags::W_OK).is_ok()))
}

/// A renewed token must reach the caller at once, since the old one may be good no longer.
fn copy_and_write_back(theirs: PathBuf, ours: PathBuf) -> io::Result<()> {
    let mut known = fs::read(&theirs)?;
    fs::write(&ours, &known)?;
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(WRITE_BACK_INTERVAL);
            let now = fs::read(&ours).unwrap_or_default();
            // pi may be in the middle of writing it.
            if now != known && serde_json::from_slice::<Value>(&now).is_ok() && fs::write(&theirs, &now).is_ok() {
                known = now;
            }
        }
    });
    Ok(())
}

/// The run's `models.json`, unless the caller's will do as it is. What a small window needs goes into `settings`.
fn models_json(inputs: &Inputs, callers: &Path, settings: &mut Map<String, Value>) -> Option<Map<String, Value>> {
    let mut models = match &inputs.endpoint {
        Some(endpoint) => {
            Map::from_iter([("providers".into(), json!({vars::ENDPOINT_PROVIDER: provider(endpoint, &inputs.vars)}))])
        }
        // pi allows comments there, and is left to read such a file by itself.
        None => read_object(&callers.join("models.json")).ok()?,
    };
    let is_moved = inputs.endpoint.is_none() && move_anthropics_own_logins(&mut models, &inputs.vars).is_some();
    // A caller who has set up compaction knows best.
    if !settings.contains_key("compaction") {
        let overrides = small_window::fit_models(&mut models);
        if !overrides.is_empty() {
            settings.insert("compaction".into(), json!({"modelOverrides": overrides}));
            return Some(models);
        }
    }
    (is_moved || inputs.endpoint.is_some()).then_some(models)
}

/// A login that is no API key passes no gateway, so pi itself must be told of the address that came with it.
fn move_anthropics_own_logins(models: &mut Map<String, Value>, vars: &Vars) -> Option<()> {
    let anthropic = Provider::named(Some("anthropic"))?;
    let url = vars.text(&anthropic.address_var_in(vars)?)?;
    let is_plain = |name: &str| anthropic.keys_for_a_gateway().any(|key| key == name);
    let is_pis_own =
        |name: &&str| vars.text(name).is_some_and(|key| !is_plain(name) || key.starts_with(SUBSCRIPTION_TOKEN));
    anthropic.keys().find(is_pis_own)?;
    let providers = models.entry("providers").or_insert(json!({})).as_object_mut()?;
    providers.entry(anthropic.name).or_insert(json!({})).as_object_mut()?.entry("baseUrl").or_insert(url.into());
    Some(())
}

fn provider(endpoint: &Endpoint, vars: &Vars) -> Value {
    let (api, mut compat) = (endpoint.api.unwrap_or(DEFAULT_API), endpoint.compat.clone());
    if api == DEFAULT_API {
        // pi would send `store: false`, which is the default where it is known and an error elsewhere.
        compat.entry("supportsStore").or_insert(false.into());
    }
    let mut model =
        json!({"id": endpoint.model, "contextWindow": endpoint.context.unwrap_or(128_000), "compat": compat});
    if let Some([input, output, read, write]) = endpoint.price.map(Rates::each) {
        model["cost"] = json!({"input": input, "output": output, "cacheRead": read, "cacheWrite": write});
    }
    // pi insists on some key, and never needs the real one.
    let (url, key) = match vars.text(KEY_HOLDER_URL).and(Route::of(vars)) {
        Some(mut route) => (route.bases.remove(0).seen, PLACEHOLDER),
        None => (endpoint.url.clone(), "none"),
    };
    json!({"baseUrl": url, "api": api, "apiKey": key, "models": [model]})
}
