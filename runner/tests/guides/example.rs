//! The repository that the book works in: a shop in shell scripts, whose tests need no toolchain.

use std::fs;
use std::path::{Path, PathBuf};

use hx_scripted_model::Protocol;
use serde_json::json;

use crate::model::{self, DISCOUNT, HALF, LARGE_MODEL, ROUNDING, TAXED};
use crate::sessions;
use crate::support::agents::MADE_UP_KEY;
use crate::support::sandbox::{Sandbox, backend};
use crate::support::{image, serve};

const HISTORY: &str = r#"
git init -q -b main --object-format=sha1; git init -q --bare ../origin.git; git remote add origin ../origin.git
# A mined case's name holds its commit's hash, and a page may type that name.
export GIT_{AUTHOR,COMMITTER}_DATE=2026-01-01T00:00:00Z
save() { git add -A; git commit -qm "$1"; }

mkdir config src tests
printf '%s\n' '# Rules' '' "- $ROUNDING" '- Keep your answers short.' '- Never push to main.' > AGENTS.md
echo '# Changes' > CHANGELOG.md
echo 'shipping_fee=500' | tee config/defaults.conf > config/live.conf
echo 'total() { echo $(($1 * $2)); }' > src/prices.sh
printf '%s\n' '#!/bin/sh' '. ./config/live.conf' '. ./src/prices.sh' 'shipping() { echo "$shipping_fee"; }' '"$@"' > shop
chmod +x shop
echo 'for test in tests/*.sh; do sh "$test" || { echo "FAIL $test"; exit 1; }; echo "ok $test"; done' > test.sh
echo 'test "$(./shop total 200 3)" = 600' > tests/total.sh
save 'Start the shop'

echo 'taxed() { echo $(($1 * 120 / 100)); }' >> src/prices.sh
echo 'test "$(./shop taxed 500)" = 600' > tests/taxed.sh
save "$TAXED"

printf '%s\n' '# Shop' '' 'Try `./shop total 200 3`. The tests run with `sh test.sh`.' > README.md
save 'Write a README'

echo 'half() { echo $(($1 - $1 / 2)); }' >> src/prices.sh
echo 'test "$(./shop half 499)" = 250' > tests/half.sh
save "$HALF"
git push -q --set-upstream origin main
"#;

pub struct Example {
    /// Stands for the reader's home folder.
    pub root: PathBuf,
    pub sandbox: Sandbox,
}

impl Example {
    pub fn temporary() -> Self {
        let sandbox = Sandbox::new(serve(model::script()));
        let root = sandbox.path("you");
        Self::new(&root, sandbox.var("ANTHROPIC_API_KEY", MADE_UP_KEY).var("OPENAI_API_KEY", MADE_UP_KEY))
    }

    /// Moves the sandbox to `root`, and makes the repository and its sessions there.
    pub fn new(root: &Path, mut sandbox: Sandbox) -> Self {
        fs::create_dir_all(root.join("shop")).unwrap();
        let root = root.canonicalize().unwrap();
        (sandbox.work, sandbox.home) = (root.join("shop"), root.join(".hx"));
        sandbox.environment("default", json!({"network": "host", "image": image(), "backend": backend()}));
        sandbox.sh(&format!("ROUNDING='{ROUNDING}' TAXED='{}' HALF='{}'\n{HISTORY}", TAXED.prompt, HALF.prompt));
        sessions::write(&root.join(".pi/agent/sessions/shop"), &sandbox.work);
        fs::write(root.join(".gitconfig"), "[user]\nname = you\nemail = you@localhost\n").unwrap();

        let path = format!("{}:{}", sandbox.program.parent().unwrap().display(), std::env::var("PATH").unwrap());
        let [anthropic, openai] = [Protocol::Anthropic, Protocol::Responses].map(|it| sandbox.model.base_url(it));
        let sandbox = sandbox
            .var("PATH", path)
            .var("COLUMNS", 100)
            .var("GIT_CONFIG_GLOBAL", root.join(".gitconfig").display())
            .var("PI_CODING_AGENT_DIR", root.join(".pi/agent").display())
            .var("ANTHROPIC_BASE_URL", anthropic)
            .var("OPENAI_BASE_URL", openai);
        Self { root, sandbox }
    }

    /// As `hx init` leaves it, but on the agent's own image, so that nothing is built.
    pub fn set_up(&self) {
        let settings = format!("verify: sh test.sh\nmodel: anthropic/{LARGE_MODEL}\n");
        fs::write(self.sandbox.work.join("hx.yaml"), settings).unwrap();
        self.sandbox.sh("git add -A; git commit -qm 'Set up hx'; git push -q");
    }

    /// The tasks that `hx case mine` finds, without the containers that it takes to find them.
    pub fn add_cases(&self) {
        for (task, test) in [(TAXED, "taxed"), (HALF, "half")] {
            self.sandbox.sh(&format!("mkdir -p ../hidden/{test}/tests; cp tests/{test}.sh ../hidden/{test}/tests"));
            let commit = self.sandbox.sh(&format!("git log --format=%H -- tests/{test}.sh"));
            let name = task.prompt.to_lowercase().replace([',', '%'], "").replace(' ', "-");
            let start = format!("--prompt '{}' --commit {}^", task.prompt, commit.trim());
            self.sandbox.hx(&format!("case add --name {name}-{commit:.7} {start} --hidden ../hidden/{test}"), 0);
        }
        self.sandbox.sh("git add -A; git commit -qm 'Add cases'; git push -q");
    }

    pub fn record_a_run(&self) {
        self.sandbox.hx(&format!("agent run --prompt '{}'", DISCOUNT.prompt), 0);
        self.sandbox.sh("git checkout -q .");
    }
}
