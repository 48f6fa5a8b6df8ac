use super::*;

const SAMPLE: Purpose = fork_of(None);

const fn fork_of(recorded: Option<&Choices>) -> Purpose<'_> {
    Purpose::Fork { agent: Agent::Pi, recorded, transcripts_model: None, has_settings: true, pass_secrets: false }
}

/// A home with these environments.
fn home(environments: &[(&str, &str)]) -> (tempfile::TempDir, Home) {
    let dir = tempfile::tempdir().unwrap();
    let home = Home::at(dir.path().to_owned());
    for (name, text) in environments {
        std::fs::write(home.dir("environments").unwrap().join(format!("{name}.yaml")), text).unwrap();
    }
    (dir, home)
}

fn env_flags(flags: &str) -> Choices {
    Choices { env: flags.split_whitespace().map(|flag| flag.parse().unwrap()).collect(), ..Choices::default() }
}

#[test]
fn flags_outrank_a_recording_which_outranks_the_environment_that_it_inherits() {
    let (_dir, home) = home(&[("a", "image: a\nnetwork: none\nmodel: m\nenv: {A: a, B: a}"), ("b", "image: b")]);
    let resolve = |flags: &Choices, purpose| {
        ContainerSetup::resolve_in(&Vars::default(), &home, flags, &Project::default(), purpose).unwrap()
    };
    let first =
        Choices { environment: Some("a".into()), image: Some("flag".into()), ..env_flags("B=flag HX_TOOLS=read") };
    let recorded = resolve(&first, Purpose::NewRun).choices;
    let seen = |setup: ContainerSetup| {
        let values = ["A", "B", vars::MODEL, vars::TOOLS].map(|name| setup.vars.text(name).unwrap_or("-")).join(" ");
        format!("{} {:?} {values}", setup.image, setup.network)
    };

    let fork = fork_of(Some(&recorded));
    assert_eq!(seen(resolve(&Choices::default(), fork)), "flag None a flag - -");
    assert_eq!(
        seen(resolve(&Choices { network: Some(Network::Host), ..env_flags("B=new") }, fork)),
        "flag Host a new - -"
    );
    let named = |name: &str| Choices { environment: Some(name.into()), ..Choices::default() };
    assert_eq!(seen(resolve(&named("a"), fork)), "flag None a flag m -");
    assert_eq!(seen(resolve(&named("b"), fork)), "b Bridge - - - -");
}

#[test]
fn a_sample_gets_its_providers_whole_login_and_its_proxy_and_no_secret_is_stored() {
    let (_dir, home) = home(&[]);
    let shell = Vars::from_iter([
        ("AWS_ACCESS_KEY_ID", "made-up-key-id"),
        ("AWS_SECRET_ACCESS_KEY", "made-up-secret-key"),
        ("AWS_REGION", "ap-southeast-2"),
        ("OPENAI_API_KEY", "made-up-openai-key"),
        ("http_proxy", "http://other:1"),
    ]);
    let flags = "AWS_SESSION_TOKEN=made-up-session GH_TOKEN=made-up-forge-token DB=pg://me:pw@db HTTPS_PROXY=http://me:pw@proxy:1";
    let flags = Choices { model: Some("amazon-bedrock/x".into()), ..env_flags(flags) };
    let setup = ContainerSetup::resolve_in(&shell, &home, &flags, &Project::default(), SAMPLE).unwrap();

    let passed = Vec::from_iter(setup.vars.0.keys().map(String::as_str).filter(|name| !name.starts_with("HX_")));
    assert_eq!(passed.join(" "), "AWS_ACCESS_KEY_ID AWS_REGION AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN HTTPS_PROXY");
    assert_eq!(Vec::from_iter(setup.proxies.0.keys()), ["HTTP_PROXY", "http_proxy"]);
    assert!(setup.choices.env.iter().all(|flag| flag.value.is_none()));
    assert_eq!(setup.masker.text("made-up-secret-key ap-southeast-2"), "[masked:AWS_SECRET_ACCESS_KEY] ap-southeast-2");
}

#[test]
fn a_login_file_travels_only_to_its_own_provider() {
    let (dir, home) = home(&[]);
    let source = dir.path().canonicalize().unwrap().join("key.json");
    std::fs::write(&source, "{}").unwrap();
    let variable = "GOOGLE_APPLICATION_CREDENTIALS";
    let shell = Vars::from_iter([(variable, source.to_str().unwrap()), ("OPENAI_API_KEY", "k")]);
    let files = |model: &str| {
        let flags = Choices { model: Some(model.into()), ..Choices::default() };
        ContainerSetup::resolve_in(&shell, &home, &flags, &Project::default(), SAMPLE).unwrap().files
    };
    assert_eq!(files("google-vertex/x"), [InputFile { variable, name: "google-login.json", source: source.clone() }]);
    assert_eq!(files("openai/x"), []);
}

#[test]
fn quoted_numbers_and_switches_are_read() {
    let text = "limits: {timeoutSec: '3600', memoryMB: ' 512 ', cpus: \"1.5\"}\nreadOnly: 'True'\nkubernetes: {keepSec: '9', annotations: {a: false}}";
    let (_dir, home) = home(&[("quoted", text), ("wrong", "\nlimits:\n  pids: many")]);
    let Environment { limits, own_limits, read_only, kubernetes, .. } =
        Environment::load(&home, "quoted", &Project::default()).unwrap();
    assert_eq!((limits.timeout_sec, limits.memory_mb, limits.cpus), (Some(3600), Some(512), Some(1.5)));
    assert_eq!((limits.pids, own_limits.pids, read_only, kubernetes.keep_sec), (Some(512), None, true, Some(9)));
    assert_eq!(kubernetes.annotations.unwrap()["a"], "false");
    let message = Environment::load(&home, "wrong", &Project::default()).unwrap_err().message;
    assert!(message.contains("line 3") && message.contains("many"), "{message}");
}

#[test]
fn the_agent_decides_the_image_and_the_key() {
    let (_dir, home) = home(&[("a", "agent: ' Codex'"), ("typo", "agent: cloud")]);
    let keys = [("ANTHROPIC_OAUTH_TOKEN", "made-up-token"), ("OPENAI_API_KEY", "made-up-key")];
    let resolve = |environment: &str, shells: &str, flag: Option<Agent>, purpose| {
        let shell = Vars::from_iter(keys.into_iter().chain([(vars::AGENT, shells)]));
        let flags = Choices { environment: Some(environment.into()), agent: flag, ..Choices::default() };
        let setup = ContainerSetup::resolve_in(&shell, &home, &flags, &Project::default(), purpose)
            .map_err(|error| error.message)?;
        let (agent, key) = (setup.vars.text(vars::AGENT), setup.choices.credential.as_deref());
        Ok::<_, String>(format!("{} {} {}", agent.unwrap_or("-"), setup.image, key.unwrap_or("-")))
    };
    let new = Purpose::NewRun;
    assert_eq!(resolve("default", "", None, new).unwrap(), "- localhost/hx-agent OPENAI_API_KEY");
    assert_eq!(resolve("a", "", None, new).unwrap(), "codex localhost/hx-agent-codex OPENAI_API_KEY");
    assert_eq!(resolve("a", "claude", None, new).unwrap(), "claude localhost/hx-agent-claude -", "API keys only");
    assert_eq!(resolve("a", "claude", Some(Agent::Pi), new).unwrap(), "pi localhost/hx-agent OPENAI_API_KEY");
    assert_eq!(resolve("default", "claude", None, SAMPLE).unwrap(), "pi localhost/hx-agent OPENAI_API_KEY");
    for (environment, shells, cause) in
        [("typo", "", "typo.yaml"), ("a", "x", "HX_AGENT"), ("codex", "codex", "authJsonPath")]
    {
        assert!(resolve(environment, shells, None, new).unwrap_err().contains(cause), "{cause}");
    }
}

#[test]
fn a_fork_refuses_a_named_environment_of_another_agent() {
    let (_dir, home) = home(&[("key", "agent: codex"), ("variable", "env: {HX_AGENT: codex}"), ("same", "agent: pi")]);
    let resolve = |name: &str, agent| {
        let flags = Choices { environment: Some(name.into()), agent, ..Choices::default() };
        ContainerSetup::resolve_in(&Vars::default(), &home, &flags, &Project::default(), SAMPLE).map(drop)
    };
    for name in ["key", "variable"] {
        assert!(resolve(name, None).unwrap_err().message.contains("asks for Codex"), "{name}");
        resolve(name, Some(Agent::Pi)).unwrap();
    }
    resolve("same", None).unwrap();
}
