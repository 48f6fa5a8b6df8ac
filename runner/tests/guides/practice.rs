//! The example repository and its model, for someone who edits a guide and wants to try it by hand:
//!
//!     HX_PRACTICE_DIR=/tmp/practice cargo test --workspace --test guides -- --ignored --nocapture

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use hx_scripted_model::Protocol;

use crate::example::Example;
use crate::model::{self, LARGE_MODEL, SMALL_MODELS};
use crate::support::sandbox::Sandbox;
use crate::support::serve;

#[test]
#[ignore = "serves until it is stopped"]
fn serve_the_example() {
    let root = PathBuf::from(std::env::var_os("HX_PRACTICE_DIR").expect("HX_PRACTICE_DIR names a new folder"));
    assert!(!root.join("shop").exists(), "{} has an example already", root.display());
    let Example { root, sandbox } = Example::new(&root, Sandbox::new(serve(model::script())));

    let mut vars = sandbox.vars.clone();
    vars.push(("HX_HOME".to_owned(), sandbox.home.display().to_string()));
    let exports = vars.iter().map(|(name, value)| format!("export {name}={}\n", shlex::try_quote(value).unwrap()));
    fs::write(root.join("env.sh"), String::from_iter(exports)).unwrap();

    println!("\nIn another shell: . {0}/env.sh; cd {0}/shop", root.display());
    println!("That leads ANTHROPIC_API_KEY and OPENAI_API_KEY to this model. Set them to any text.");
    for protocol in [Protocol::Anthropic, Protocol::Responses, Protocol::OpenAi] {
        println!("Base URL for {}: {}", protocol.api(), sandbox.model.base_url(protocol));
    }
    println!("It answers to any model's name, such as anthropic/{LARGE_MODEL} or anthropic/claude-haiku-4-5.");
    println!("It is weaker under a name with one of these words: {}.", SMALL_MODELS.join(", "));
    println!("It knows these tasks:\n  {}", model::prompts().join("\n  "));
    loop {
        std::thread::sleep(Duration::from_secs(10));
        // The server would keep them all.
        sandbox.model.take_requests();
    }
}
