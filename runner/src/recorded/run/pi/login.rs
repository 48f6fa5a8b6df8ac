//! What a sample gets of the user's `auth.json`: a copy of one login, without the token that renews it.
//!
//! Such a token is often good for one use, so samples that renewed side by side would log the user out.
//! hx has pi renew the user's own file instead, in a container where no agent runs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, SystemTime};

use hx_contract::json::strip_bom;
use hx_contract::settings::Settings;
use hx_contract::vars::{self, Vars};
use serde_json::{Map, Value, json};

use crate::error::{AboutPath, Error, Result};
use crate::machine::store;
use crate::recorded::run::Launcher;

/// pi renews a login that has less than five minutes left. One more is for the sample's start.
const MARGIN_SEC: u64 = 360;
/// pi takes over a lock that has not been touched for ten seconds or, in places, thirty.
const LOCK_IS_STALE: Duration = Duration::from_secs(30);
const LOCK_IS_TOUCHED: Duration = Duration::from_secs(2);

impl Launcher {
    /// Writes the sample's file into `dir`.
    pub(in crate::recorded::run) async fn lend_login(
        &self,
        users: &Path,
        settings: &Settings,
        dir: &Path,
    ) -> Result<PathBuf> {
        let copy = dir.join("auth.json");
        let names = [settings.model.as_deref(), self.setup.vars.text(vars::PROVIDER)];
        let Some((provider, mut login)) = choose(read(users)?, names) else {
            return store::write_json(&copy, &json!({})).map(|()| copy);
        };
        let needed_sec = settings.timeout_sec + MARGIN_SEC;
        if !lasts(&login, needed_sec) {
            let renewed = with_pis_lock(users, self.renew(users, &provider, needed_sec)).await;
            login = read(users)?.remove(&provider).unwrap_or(login);
            let why = renewed.err().map_or("it has expired".into(), |error| error.message);
            let problem = format!("the {provider} login in {} cannot be renewed: {why}", users.display());
            if !lasts(&login, MARGIN_SEC) {
                let hint = format!("run `pi auth check --provider {provider}`, or log in again");
                return Err(Error::failure(problem).hint(hint));
            }
            // A login that is shorter than the time limit still serves most samples.
            if !lasts(&login, needed_sec) {
                static WARNED: Once = Once::new();
                WARNED.call_once(|| tracing::warn!("a sample may outlast its login, since {problem}"));
            }
        }
        if let Some(refresh) = login.get_mut("refresh") {
            *refresh = "withheld".into();
        }
        store::write_json(&copy, &json!({provider: login})).map(|()| copy)
    }

    async fn renew(&self, users: &Path, provider: &str, needed_sec: u64) -> Result<()> {
        if read(users)?.get(provider).is_some_and(|login| lasts(login, needed_sec)) {
            return Ok(());
        }
        if self.engine.location() != "local" {
            return Err(Error::failure("a token that is renewed in a cluster would not come back"));
        }
        let provider = shlex::try_quote(provider).unwrap_or_default();
        // Failing ends the container before it installs skills or loads the agent.
        let script =
            format!("pi auth print-bearer-token --provider {provider} --min-expiry {needed_sec}s >/dev/null; exit 1");
        let vars = Vars::from_iter([(vars::SETUP, &*script), (vars::DRY_RUN, "on"), (vars::MODEL_BASE_URL, "")]);
        let result = self.probe("renew the login", vars, Some(users)).await?;
        Err(Error::failure(result.msg.unwrap_or_default()))
    }
}

fn read(path: &Path) -> Result<Map<String, Value>> {
    serde_json::from_slice(strip_bom(&fs::read(path).unreadable(path)?)).unreadable(path)
}

/// The login of the first of `names`, each a provider or a `provider/model`, or else the only one.
fn choose(mut logins: Map<String, Value>, names: [Option<&str>; 2]) -> Option<(String, Value)> {
    let providers = names.into_iter().flatten().filter_map(|name| name.split('/').next());
    let named = providers.map(str::to_ascii_lowercase).find_map(|provider| logins.remove_entry(&provider));
    let names_none = names.into_iter().flatten().all(|name| !name.contains('/'));
    named.or_else(|| (names_none && logins.len() == 1).then(|| logins.into_iter().next())?)
}

fn lasts(login: &Value, seconds: u64) -> bool {
    let until_ms = jiff::Timestamp::now().as_millisecond() as f64 + 1000.0 * seconds as f64;
    login["expires"].as_f64().is_none_or(|expires_ms| expires_ms > until_ms)
}

/// Holds the folder that pi takes as the lock on `file`, against other samples, other hx processes and the user's pi.
async fn with_pis_lock(file: &Path, work: impl Future<Output = Result<()>>) -> Result<()> {
    let lock = file.with_added_extension("lock");
    while let Err(error) = fs::create_dir(&lock) {
        if error.kind() != std::io::ErrorKind::AlreadyExists {
            return Err(error).cannot("create", &lock);
        }
        let age = fs::metadata(&lock).and_then(|it| it.modified()).ok().and_then(|time| time.elapsed().ok());
        if age.is_some_and(|age| age > LOCK_IS_STALE) {
            fs::remove_dir(&lock).cannot("remove", &lock)?;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let keep_fresh = async {
        loop {
            tokio::time::sleep(LOCK_IS_TOUCHED).await;
            let _ = File::open(&lock).and_then(|lock| lock.set_modified(SystemTime::now()));
        }
    };
    let done = tokio::select! { done = work => done, never = keep_fresh => never };
    let _ = fs::remove_dir(&lock);
    done
}
