//! A CI matrix: `hx fork`, samples through plain `podman run`, and the group form of `hx diff` afterwards.

use hx_scripted_model::Protocol;

use crate::support::sandbox::*;
use crate::support::scripts::*;
use crate::support::*;

#[test]
fn samples_from_plain_podman_are_judged_as_a_group() {
    let sandbox = Sandbox::new(serve(follow_guidance));
    sandbox.hx("agent run --prompt 'do the task'", 0);
    let recorded = sandbox.model.take_requests().remove(1);
    sandbox.hx(&format!("edit last {PATCH} --out ../patch.md"), 0);
    sandbox.hx("fork last --anchor turn:1 --out ../fork", 0);
    let root = sandbox.path("");
    sh(&root, "! grep -rl 'old.yaml' fork");
    assert_eq!(
        stored_files(&root.join("fork")),
        "note.txt
"
    );

    let (url, image) = (sandbox.model.base_url(Protocol::OpenAi), image());
    let matrix = format!(
        r#"sample() {{
          mkdir $1
          podman run --rm --network host -e HX_MODEL_BASE_URL={url} -v "$PWD/$1":/output \
            -v "$PWD/fork":/fork:ro -e HX_FORK_DIR=/fork "${{@:2}}" {image}
        }}
        for n in 1 2 3 4; do
          sample control-$n &
          sample patched-$n -v "$PWD/patch.md":/patch.md:ro -e HX_PATCH_FILE=/patch.md
          wait $!
        done"#
    );
    sh(&root, &matrix);
    assert_eq!(sandbox.model.take_requests().iter().filter(|request| request.raw == recorded.raw).count(), 4);

    let arm = |name: &str| String::from_iter((1..=4).map(|number| format!(" ../{name}-{number}")));
    let groups = format!("diff --control{} --patched{}", arm("control"), arm("patched"));
    assert_eq!(sandbox.json(&format!("{groups} --expect calls:bash:new.yaml"), 0)["verdict"], "changed");
    assert_eq!(sandbox.json(&format!("{groups} --expect calls:bash:old.yaml"), 1)["expectations"][0]["held"], false);
    let with_whole_run = sandbox.json("diff --control last --patched ../control-1", 0);
    assert!(!with_whole_run["behaviours"].to_string().contains("note.txt"), "that came before the anchor");
    assert_eq!(sandbox.json("diff last ../control-1 --exit-code", 0)["changed"], serde_json::json!([]));
}
