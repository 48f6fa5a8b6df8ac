use hx_contract::address;
use hx_contract::agent::Agent;
use hx_contract::envelope::{Envelope, StopReason};
use hx_contract::mask::without_url_login;
use hx_contract::providers::Provider;
use hx_contract::vars::{self, Vars};
use hx_scripted_model::{Protocol, Reply, Server};
use serde::Serialize;
use serde_json::json;

use super::Globals;
use super::container::ContainerFlags;
use crate::error::{AboutPath, Error, Result, with_causes};
use crate::machine::config::{Backend, Choices, ContainerSetup, Network, Purpose};
use crate::machine::engine;
use crate::machine::store::Home;
use crate::machine::workspace;
use crate::recorded::run::{Launcher, gateways_of, http_client_for, network_to_loopback};
use crate::report::display::{DIM, GREEN, Out, RED, YELLOW, paint};

const REBUILD: &str = "build the image again with `hx image build`";

/// Check the engine, the image and the model key, and say how to fix what fails
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hx doctor
  hx doctor --environment cloud")]
pub struct Args {
    #[command(flatten)]
    container: ContainerFlags,
}

#[derive(Serialize)]
struct Diagnosis {
    name: &'static str,
    ok: bool,
    detail: String,
    fix: Option<String>,
}

struct Diagnoses {
    all: Vec<Diagnosis>,
    out: Option<Out>,
}

impl Diagnoses {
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
        self.all.push(Diagnosis { name, ok: checked.is_ok(), detail, fix });
        checked.ok()
    }
}

pub async fn run(globals: &Globals, args: Args) -> Result<u8> {
    let mut findings = Diagnoses { all: Vec::new(), out: (!globals.json).then(Out::stdout) };
    examine(&globals.home, &args.container.choices(), &mut findings).await;
    let ok = findings.all.iter().all(|finding| finding.ok);
    globals.report(&json!({"ok": ok, "checks": findings.all}), |out| {
        out.line(if ok { "hx is ready." } else { "Fix the problems above, and run `hx doctor` again." });
    })?;
    Ok(if ok { 0 } else { 10 })
}

/// It stops at a failure that the later checks depend on.
async fn examine(home: &Home, choices: &Choices, findings: &mut Diagnoses) -> Option<()> {
    let scratch = home.dir("").and_then(|dir| {
        tempfile::tempdir_in(&dir)
            .cannot("write to", &dir)
            .map_err(|it| it.hint("set HX_HOME to a folder that you can write to"))
    });
    findings.add("home", scratch, |_| home.path().display().to_string())?;
    let project = workspace::project_around(".".as_ref());
    let setup = project.and_then(|project| ContainerSetup::resolve(home, choices, &project, Purpose::NewRun));
    let setup = findings.add("settings", setup, |it| format!("environment {}", it.environment.name))?;
    findings.add("credential", credential(&setup), String::clone);
    if let Some(url) = setup.vars.text(vars::MODEL_BASE_URL) {
        findings.add("endpoint", endpoint(url, &setup).await, String::clone);
    }
    let engine =
        findings.add("engine", engine::discover(home, setup.backend, &setup.environment.kubernetes).await, |it| {
            it.describe()
        })?;
    let flag = setup.choices.agent.map(|agent| format!(" --agent {agent}")).unwrap_or_default();
    let image = async {
        let Some(images) = engine.images() else { return Ok(()) };
        let missing = Error::failure(format!("there is no image {}", setup.image));
        images
            .find(&setup.image)
            .await?
            .map(drop)
            .ok_or(missing.hint(format!("run `hx image build{flag}`, or pull it")))
    };
    let image = image.await;
    findings.add("image", image, |()| setup.image.clone())?;

    let local_endpoint = setup.vars.text(vars::MODEL_BASE_URL).map(without_url_login);
    let local_endpoint = local_endpoint.filter(|url| address::loopback_port(url).is_some());
    // The probes get none of the user's variables, so no credential can reach anything.
    // Every image has the default agent, which is the one that the script is written for.
    let setup = ContainerSetup {
        vars: Vars::from_iter([(vars::AGENT, Agent::default().name())]),
        files: Vec::new(),
        auth_file: None,
        ..setup
    };
    let mut launcher =
        Launcher { home: home.clone(), setup, engine: engine.into(), image: None, kind: Default::default() };
    let is_restricted = launcher.setup.network == Network::Restricted;
    if is_restricted {
        findings.add("network", gateways_of(&*launcher.engine), |_| "restricted, with a gateway".into())?;
    } else if launcher.setup.network != Network::Host || !launcher.engine.shares_loopback() {
        let started = expect(launcher.probe("/loop help", Vars::default(), None).await, StopReason::BadInput, REBUILD);
        findings.add("container", started, |_| "starts with your network and limits, and returns a result".into());
        if let Some(url) = local_endpoint {
            findings.add("route", reach(&launcher, &url).await, |_| format!("a container reaches {url}"));
        }
    }
    // The scripted model listens on this machine, which a cluster cannot reach.
    if launcher.engine.location() == "local" {
        let asked = if is_restricted { Some(Network::Restricted) } else { choices.network };
        launcher.setup.network = network_to_loopback(&*launcher.engine, asked);
        let looped = run_loop(&launcher).await;
        findings.add("loop", looped, |result| {
            format!("{} finished {} rounds on a scripted model", Agent::default().title(), result.data.rounds)
        });
    }
    Some(())
}

fn credential(setup: &ContainerSetup) -> Result<String> {
    let has_endpoint = setup.vars.text(vars::MODEL_BASE_URL).is_some();
    let chosen = setup.choices.credential.as_deref();
    let agents = setup.choices.agent.and_then(Agent::provider).map(|provider| provider.name);
    let provider = Provider::named(agents.or(setup.vars.text(vars::MODEL))).filter(|_| !has_endpoint);
    let lacking = provider.filter(|provider| provider.keys().all(|key| Some(key) != chosen)).map(Provider::usual_key);
    match (&setup.auth_file, &setup.choices.credential) {
        (Some(path), _) => Ok(path.display().to_string()),
        _ if has_endpoint && setup.vars.text(vars::MODEL_API_KEY).is_none() => Ok("none, which a custom endpoint allows".into()),
        _ if let Some(key) = lacking => {
            Err(Error::failure(format!("the model needs {key}, which is not set")).hint(format!("export {key}")))
        }
        (_, Some(name)) => Ok(format!("{name} is set (hx has not tested it)")),
        _ => Err(Error::failure("no model key is set")
            .hint("export ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or OPENROUTER_API_KEY, or set auth in an environment")),
    }
}

/// Any HTTP answer shows that something listens. No key is sent.
async fn endpoint(url: &str, setup: &ContainerSetup) -> Result<String> {
    let shown = without_url_login(url);
    if setup.backend == Some(Backend::K8s)
        || ["//host.containers.internal", "//host.docker.internal"].iter().any(|it| shown.contains(it))
    {
        return Ok(format!("{shown} is not checked, since only the container may be able to reach it"));
    }
    let answer =
        async { http_client_for(&shown)?.get(format!("{}/models", shown.trim_end_matches('/'))).send().await }.await;
    answer.map_err(|error| {
        Error::failure(format!("{shown} does not answer: {}", with_causes(&error.without_url())))
            .hint("start the server, or correct HX_MODEL_BASE_URL")
    })?;
    Ok(format!("{shown} answers"))
}

/// The entrypoint finds the address that leads to this machine, and gives it to `HX_SETUP`.
async fn reach(launcher: &Launcher, url: &str) -> Result<Envelope> {
    let request = r#"curl --silent --show-error --max-time 10 --output /dev/null "$HX_MODEL_BASE_URL""#;
    let vars = [(vars::MODEL, "any"), (vars::MODEL_BASE_URL, url), (vars::SETUP, request), (vars::DRY_RUN, "on")];
    let hint = match launcher.engine.shares_loopback() {
        true => "use --network host, or let the server listen on the bridge's address too",
        false => "let the server listen on an address that containers can reach, and put that in HX_MODEL_BASE_URL",
    };
    let probed = launcher.probe("check the route", Vars::from_iter(vars), None).await;
    expect(probed, StopReason::DryRun, hint)
        .map_err(|error| Error { message: format!("a container cannot reach {url}: {error}"), ..error })
}

async fn run_loop(launcher: &Launcher) -> Result<Envelope> {
    let model = Server::start(|request| match request.turn() {
        0 => Reply::default().bash("git --version"),
        1 => Reply::text("That works."),
        _ => Reply::default().finish("done", "The loop works."),
    });
    let model = model.map_err(|cause| Error::failure(format!("cannot start the scripted model: {cause}")))?;
    let url = model.base_url(Protocol::OpenAi);
    let vars = Vars::from_iter([(vars::MODEL, "scripted"), (vars::MODEL_BASE_URL, &url), (vars::MAX_RETRIES, "0")]);
    let result = launcher.probe("check the loop", vars, None).await?;
    let hint = match result.data.stop_reason {
        Some(StopReason::ProviderError) => {
            "let containers reach this machine through its firewall, or try another --network"
        }
        _ => REBUILD,
    };
    expect(Ok(result), StopReason::Done, hint)
}

fn expect(probed: Result<Envelope>, expected: StopReason, hint: &str) -> Result<Envelope> {
    let result = probed?;
    if result.data.stop_reason != Some(expected) {
        return Err(Error::failure(result.msg.unwrap_or_default()).hint(hint));
    }
    Ok(result)
}
