//! Secrets stay out of what the model sees and what we write.

use hx_scripted_model::Reply;

use crate::case::*;
use crate::support::*;

const SECRET: &str = "made-up\"secret-0123456789";
const CORE: &str = "secret-0123456789";

fn with_secret(case: Case) -> Case {
    case.env("DEPLOY_TOKEN", SECRET)
}

cases! {
    a_secret_from_the_model_is_masked_across_deltas: with_secret(replying([Reply::text(&SECRET.repeat(500)).in_deltas_of(7).finish("blocked", SECRET)])) => 1, "blocked", |ran| {
        assert_eq!(ran.data("summary"), "[masked:DEPLOY_TOKEN]");
        assert_eq!(sh(&ran.output, "grep -l -e made-up -e 0123456789 trace.jsonl result.json || true"), "");
        assert!(!ran.stderr.contains(CORE));
    };
    a_secret_in_a_file_stays_exact_with_a_warning: with_secret(running("printenv DEPLOY_TOKEN > leak")) => 0, "done", |ran| {
        assert_contains(&read(ran.output.join("changes.patch")), SECRET);
        ran.traces("warning", "a secret is in leak");
    };
    a_token_in_a_remotes_url_is_masked: running("git remote get-url origin").args(&["--user", "4242"])
        .prepare(&format!("git init -q; git remote add origin https://gitlab-ci-token:{CORE}@example.invalid/a.git")) => 0, "done", |ran| {
        assert_eq!(ran.shown(), "https://gitlab-ci-token:[masked:git remote]@example.invalid/a.git");
        assert_eq!(sh(&ran.output, &format!("grep -rl {CORE} . || true")), "");
    };
    listed_and_unlisted_variables: running("echo $PIN $SHORT_KEY $MONKEY").env("HX_SECRET_VARS", "PIN, X").env("PIN", "4711").env("SHORT_KEY", "short").env("MONKEY", "longer-than-twelve")
        => 0, "done", |ran| assert_eq!(ran.shown(), "[masked:PIN] short longer-than-twelve");
    masking_can_be_turned_off: with_secret(running("printenv DEPLOY_TOKEN")).env("HX_REDACT", "false") => 0, "done", |ran| assert_eq!(ran.shown(), SECRET);
}
