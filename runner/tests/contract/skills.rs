//! Where skills come from, and which one wins.

use std::path::PathBuf;

use axum::http::{HeaderMap, StatusCode, Uri};
use serde_json::json;

use crate::case::*;
use crate::support::*;

const VENDORED: [&str; 6] = ["git-commit-convention", "github", "gitlab", "hxflow", "propose-guidance", "task-updater"];
const TOKEN: &str = "made-up-registry-token";

fn skill(dir: &str, name: &str) -> String {
    format!(
        "mkdir -p {dir}; printf -- '---\\nname: {name}\\ndescription: A test skill.\\n---\\nBody of {dir}' > {dir}/SKILL.md;"
    )
}

/// Serves the files in `dir` on loopback. Everything but git needs the token.
fn serve_files(dir: PathBuf) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    listener.set_nonblocking(true).unwrap();
    let answer = async move |uri: Uri, headers: HeaderMap| {
        let is_allowed = uri.path().contains("/repo")
            || headers.get("authorization").is_some_and(|it| *it == format!("Bearer {TOKEN}"));
        match std::fs::read(dir.join(uri.path()[1..].to_lowercase().replace("%2f", "/"))) {
            _ if !is_allowed => Err(StatusCode::UNAUTHORIZED),
            found => found.map_err(|_| StatusCode::NOT_FOUND),
        }
    };
    std::thread::spawn(move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), axum::Router::new().fallback(answer))
                .await
        })
    });
    url
}

/// `@team/flow` on a private registry, with its own `hxflow`.
fn with_registry(case: Case, token: &str) -> Case {
    let url = serve_files(case.root.path().join("extra"));
    let manifest = json!({"name": "@team/flow", "version": "1.0.0", "dist": {"tarball": format!("{url}/flow.tgz")}});
    let listing = json!({"name": "@team/flow", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}});
    let skill = skill("package/skills/flow", "hxflow");
    case.prepare(&format!("cd ../extra; {skill} echo '{manifest}' > package/package.json; tar czf flow.tgz package; mkdir @team; echo '{listing}' > @team/flow"))
        .env("HX_SKILLS", "npm:@team/flow")
        .env("HX_NPM_SCOPE", "@team")
        .env("HX_NPM_REGISTRY", &url)
        .env("HX_NPM_TOKEN", token)
}

fn with_git_server(case: Case) -> Case {
    let url = serve_files(case.root.path().join("extra"));
    let publish = "git init -q; git add .; git commit -qm skills; git clone -q --bare . ../team/repo; git -C ../team/repo update-server-info";
    case.prepare(&format!("mkdir ../extra/source; cd ../extra/source; {} {publish}", skill("skills/a", "from-git")))
        .env("HX_SKILLS", &format!("git:{url}/team/repo"))
}

cases! {
    vendored_skills_load: finishing() => 0, "done", |ran| assert_eq!(ran.data("skills"), &json!({"system": VENDORED, "project": [], "overridden": []}));
    a_private_npm_package_overrides_a_vendored_skill: with_registry(running("stat -c %a ~/.npmrc"), TOKEN) => 0, "done", |ran| {
        assert!(ran.requests[0].mentions("Body of package/skills/flow"), "{:?}", ran.events("skill_install_failed"));
        assert_eq!((ran.shown(), &ran.data("skills")["overridden"]), ("600", &json!(["hxflow"])));
    };
    a_wrong_token_is_not_fatal: with_registry(finishing(), "wrong") => 0, "done", |ran| ran.traces("skill_install_failed", "401");
    a_scoped_spec_without_a_token_warns: finishing().args(&["--network", "none"]).env("HX_SKILLS", "npm:@hxflow/x").env("HX_CRITICAL_SKILLS", "x") => 10, "skill_missing",
        |ran| ran.traces("warning", "HX_NPM_TOKEN");
    a_git_spec_installs: with_git_server(finishing()).env("HX_CRITICAL_SKILLS", "from-git") => 0, "done";
    package_and_bare_folders_install: finishing().prepare(&(skill("../extra/package/skills/a", "packaged") + &skill("../extra/bare", "github")))
        .env("HX_SKILLS", "/extra/package, /extra/bare, /extra/missing").env("HX_CRITICAL_SKILLS", "packaged") => 0, "done", |ran| {
        assert_eq!(ran.data("skills")["overridden"], json!(["github"]));
        assert_contains(&ran.requests[0].raw, "/extra/bare/SKILL.md");
        ran.traces("skill_install_failed", "/extra/missing");
    };
    the_four_project_folders_load: finishing().prepare(&["pi", "agents", "claude", "codex"].map(|it| skill(&format!(".{it}/skills/s"), it)).concat()) => 0, "done",
        |ran| assert_eq!(ran.data("skills"), &json!({"system": VENDORED, "project": ["agents", "claude", "codex", "pi"], "overridden": []}));
    empty_lists_are_empty: finishing().prepare(&skill(".claude/skills/s", "claude")).env("HX_EXTRA_PROJECT_SKILL_DIRS", "").env("HX_CRITICAL_SKILLS", "") => 0, "done",
        |ran| assert_eq!(ran.data("skills")["project"], json!([]));
}
