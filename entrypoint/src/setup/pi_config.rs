//! pi's config folder for this run: the caller's own files, with our settings laid over them.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use hx_contract::json::strip_bom;
use hx_contract::settings::Settings;
use hx_contract::vars::{self, Vars};
use nix::unistd::{AccessFlags, access};
use serde_json::{Map, Value, json};

use super::{Inputs, SCRATCH};
use crate::Stop;

const APIS: [&str; 4] = ["openai-completions", "openai-responses", "anthropic-messages", "google-generative-ai"];

/// `HX_MODEL` at `HX_MODEL_BASE_URL`, as a provider for pi's `models.json`.
pub struct Endpoint(Value);

impl Endpoint {
    pub(super) fn read(vars: &Vars, settings: &Settings) -> Result<Option<Self>, Stop> {
        let is_url = |url: &str| ["http://", "https://"].iter().any(|it| url.to_ascii_lowercase().starts_with(it));
        let url =
            vars.parse(vars::MODEL_BASE_URL, "an http:// or https:// URL", |url| is_url(url).then(|| url.to_owned()))?;
        let api = vars.parse(vars::MODEL_API, &format!("one of {}", APIS.join(", ")), |api| {
            APIS.into_iter().find(|known| known.eq_ignore_ascii_case(api))
        })?;
        let price =
            vars.parse(vars::MODEL_PRICE, "USD per million input and output tokens, such as 3,15", |price| {
                let amount = |text: &str| text.trim().parse().ok().filter(|usd: &f64| usd.is_finite() && *usd >= 0.0);
                price.split_once(',').and_then(|(input, output)| amount(input).zip(amount(output)))
            })?;
        let context = vars.whole(vars::MODEL_CONTEXT, 1000..=100_000_000)?;
        let Some(url) = url else { return Ok(None) };
        let id = settings.model.as_ref().ok_or_else(|| {
            Stop::bad_input(format!("{} needs {}: the model's id at that endpoint", vars::MODEL_BASE_URL, vars::MODEL))
        })?;
        let (input, output) = price.unwrap_or_default();
        let model = json!({
            "id": id,
            "contextWindow": context.unwrap_or(128_000),
            "cost": {"input": input, "output": output, "cacheRead": input, "cacheWrite": input},
        });
        // pi resolves `$NAME` itself, so the key is not written to a file. It insists on some key.
        let key = vars.text(vars::MODEL_API_KEY).map_or("none".into(), |_| format!("${}", vars::MODEL_API_KEY));
        Ok(Some(Self(json!({"baseUrl": url, "api": api.unwrap_or(APIS[0]), "apiKey": key, "models": [model]}))))
    }
}

pub(super) fn agent_dir() -> PathBuf {
    Path::new(SCRATCH).join("pi")
}

/// Where a caller mounts `auth.json`, `models.json` or `settings.json`.
pub(super) fn callers_agent_dir(vars: &Vars) -> Option<PathBuf> {
    vars.text(vars::PI_AGENT_DIR).map(PathBuf::from).or_else(|| Some(Path::new(vars.text("HOME")?).join(".pi/agent")))
}

pub fn write_pi_config(inputs: &Inputs) -> Result<(), Stop> {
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
    let mut own = vec![("settings.json", settings)];
    if let Some(Endpoint(provider)) = &inputs.endpoint {
        own.push(("models.json", Map::from_iter([("providers".into(), json!({vars::ENDPOINT_PROVIDER: provider}))])));
    }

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
            } else {
                // Through a link, a refreshed token reaches the caller's `auth.json`.
                symlink(theirs, ours)?;
            }
        }
        io::Result::Ok(())
    };
    write().map_err(Stop::while_doing("write pi's config"))
}

fn read_object(path: &Path) -> Result<Map<String, Value>, Stop> {
    let Ok(bytes) = fs::read(path) else { return Ok(Map::new()) };
    serde_json::from_slice(strip_bom(&bytes))
        .map_err(|error| Stop::bad_input(format!("{} is not a JSON object: {error}", path.display())))
}
