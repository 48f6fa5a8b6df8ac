use hx_contract::envelope::{Envelope, StopReason};
use hx_contract::mask::without_url_login;
use hx_contract::settings::Settings;
use hx_contract::vars::{self, Vars};
use hx_scripted_model::{Protocol, Reply, Server};
use serde::Serialize;
use serde_json::json;

use super::Context;
use crate::config::{Backend, Choices, Network, Purpose, Setup, key_of_model};
use crate::display::{DIM, GREEN, Out, RED, YELLOW, paint};
use crate::engine::{self, Image};
use crate::error::{Context as _, Error, Result, with_causes};
use crate::run::{Container, Interrupt, Launcher, Task, http_client};
use crate::store::{self, Home};

/// Check the set-up, run the loop once on a scripted model, and say how to fix what fails
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hx doctor
  hx doctor --environment cloud")]
pub struct Args {
    #[command(flatten)]
    choices: Choices,
}

#[derive(Serialize)]
struct Finding {
    name: &'static str,
    ok: bool,
    detail: String,
    fix: Option<String>,
}

struct Findings {
    all: Vec<Finding>,
    out: Option<Out>,
}

impl Findings {
    fn add<T>(&mut self, name: &'static str, checked: Result<T>, describe: impl FnOnce(&T) -> String) -> Option<T> {
        let (detail, fix) = checked
            .as_ref()
            .map_or_else(|error| (error.message.clone(), error.hint.clone()), |it| (describe(it), None));
        if let Some(out) = &mut self.out {
            let (mark, margin) = (if checked.is_ok() { paint(GREEN, "✓") } else { paint(RED, "✗") }, " ".repeat(14));
            out.wrapped([&format!("{mark} {name:12}"), &margin], if checked.is_ok() { DIM } else { RED }, &detail, 10);
            fix.iter()
                .for_each(|fix| out.wrapped([&margin; 2].map(String::as_str), YELLOW, &format!("fix: {fix}"), 10));
            out.flush();
        }
        self.all.push(Finding { name, ok: checked.is_ok(), detail, fix });
        checked.ok()
    }
}

pub async fn run(context: &Context, args: Args) -> Result<u8> {
    let mut findings = Findings { all: Vec::new(), out: (!context.json).then(Out::stdout) };
    examine(&context.home, &args.choices, &mut findings).await;
    let ok = findings.all.iter().all(|finding| finding.ok);
    context.report(&json!({"ok": ok, "checks": findings.all}), |out| {
        out.line(if ok { "hx is ready." } else { "Fix those, and run `hx doctor` again." });
    })?;
    Ok(if ok { 0 } else { 10 })
}

/// It stops at a failure that the later checks depend on.
async fn examine(home: &Home, choices: &Choices, findings: &mut Findings) -> Option<()> {
    let scratch = home.dir("").and_then(|dir| {
        tempfile::tempdir_in(&dir)
            .cannot("write to", &dir)
            .map_err(|it| it.hint("set HX_HOME to a folder that you can write to"))
    });
    let scratch = findings.add("home", scratch, |_| home.path().display().to_string())?;
    let setup = findings.add("settings", Setup::resolve(home, choices, Purpose::NewRun), |it| {
        format!("environment {}", it.environment.name)
    })?;
    findings.add("credential", credential(&setup), String::clone);
    if let Some(url) = setup.vars.text(vars::MODEL_BASE_URL) {
        findings.add("endpoint", endpoint(url, &setup).await, String::clone);
    }
    let engine =
        findings.add("engine", engine::discover(home, setup.backend, &setup.environment.kubernetes).await, |it| {
            it.describe()
        })?;
    let image = engine.image(&setup.image).await.and_then(|image| match image {
        Image::Missing => {
            Err(Error::failure(format!("there is no image {}", setup.image)).hint("run `hx image build`, or pull it"))
        }
        _ => Ok(()),
    });
    findings.add("image", image, |()| setup.image.clone())?;

    // The probes get none of the user's variables, so no credential can reach anything.
    let setup = Setup { vars: Vars::default(), auth_file: None, ..setup };
    let mut launcher = Launcher { home: home.clone(), setup, engine, image_id: None };
    let is_local = launcher.engine.location() == "local";
    if launcher.setup.network != Network::Host || !is_local {
        let started =
            probe(&launcher, &scratch.path().join("start"), "/loop help", Vars::default(), StopReason::BadInput).await;
        findings.add("container", started, |_| "starts with your network and limits, and returns a result".into());
    }
    // The scripted model listens on this machine's loopback, which a cluster cannot reach.
    if is_local {
        launcher.setup.network = Network::Host;
        let looped = run_loop(&launcher, &scratch.path().join("loop")).await;
        findings.add("loop", looped, |result| format!("pi finished {} rounds on a scripted model", result.data.rounds));
    }
    Some(())
}

fn credential(setup: &Setup) -> Result<String> {
    let has_endpoint = setup.vars.text(vars::MODEL_BASE_URL).is_some();
    let lacking =
        key_of_model(setup.vars.text(vars::MODEL)).filter(|key| !has_endpoint && setup.vars.text(key).is_none());
    match (&setup.auth_file, &setup.choices.credential) {
        (Some(path), _) => Ok(path.display().to_string()),
        _ if has_endpoint && setup.vars.text(vars::MODEL_API_KEY).is_none() => Ok("none, which a custom endpoint allows".into()),
        _ if let Some(key) = lacking => {
            Err(Error::failure(format!("the model needs {key}, which is not set")).hint(format!("export {key}")))
        }
        (_, Some(name)) => Ok(format!("{name} is set (hx does not try it)")),
        _ => Err(Error::failure("no model key is set")
            .hint("export ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or OPENROUTER_API_KEY, or set auth in an environment")),
    }
}

/// Any HTTP answer shows that something listens. No key is sent.
async fn endpoint(url: &str, setup: &Setup) -> Result<String> {
    let shown = without_url_login(url);
    if setup.backend == Some(Backend::K8s)
        || ["//host.containers.internal", "//host.docker.internal"].iter().any(|it| shown.contains(it))
    {
        return Ok(format!("{shown} is not checked, since only the container may be able to reach it"));
    }
    let answer = async { http_client()?.get(format!("{}/models", shown.trim_end_matches('/'))).send().await }.await;
    let answer = answer.map_err(|error| {
        Error::failure(format!("{shown} does not answer: {}", with_causes(&error.without_url())))
            .hint("start the server, or correct HX_MODEL_BASE_URL")
    })?;
    if setup.network != Network::Host && matches!(answer.url().host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        return Err(Error::failure(format!("{shown} answers here, but in a container that address is the container"))
            .hint("use --network host, or `network: host`"));
    }
    Ok(format!("{shown} answers"))
}

async fn run_loop(launcher: &Launcher, output: &std::path::Path) -> Result<Envelope> {
    let model = Server::start(|request| match request.turn() {
        0 => Reply::default().bash("git --version"),
        1 => Reply::text("That works."),
        _ => Reply::default().finish("done", "The loop works."),
    });
    let model = model.map_err(|cause| Error::failure(format!("cannot start the scripted model: {cause}")))?;
    let url = model.base_url(Protocol::OpenAi);
    let vars = Vars::from_iter([
        (vars::MODEL, "scripted"),
        (vars::MODEL_BASE_URL, &url),
        (vars::MAX_RETRIES, "0"),
        (vars::TIMEOUT_SEC, "120"),
    ]);
    probe(launcher, output, "check the loop", vars, StopReason::Done).await
}

async fn probe(
    launcher: &Launcher,
    output: &std::path::Path,
    task: &str,
    more_vars: Vars,
    expected: StopReason,
) -> Result<Envelope> {
    let (id, interrupt, settings) = (store::new_id(), Interrupt::never(), Settings::default());
    store::create_private_dir(output)?;
    let container = Container {
        id: &id,
        task: Task::Requirement(task),
        settings: &settings,
        more_vars,
        workspace: None,
        output,
        notify: None,
    };
    let result = launcher.start(launcher.home.claim_new(&id)?, container, &interrupt).await?.finish(&interrupt).await?;
    let hint = match result.data.stop_reason {
        reason if reason == Some(expected) => return Ok(result),
        Some(StopReason::ProviderError) => {
            "let containers share this machine's network; in Docker Desktop, turn on host networking"
        }
        _ => "build the image again with `hx image build`",
    };
    Err(Error::failure(result.msg.unwrap_or_default()).hint(hint))
}
