//! A missing image is pulled with the user's login, from a registry on loopback that demands it.

use std::fs;

use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::IntoResponse;
use base64::Engine;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::sandbox::*;
use crate::support::*;

const MANIFEST_TYPE: &str = "application/vnd.docker.distribution.manifest.v2+json";

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// Serves an image of one empty file.
fn registry(sandbox: &Sandbox, login: String) -> String {
    sandbox.sh("touch empty; tar -cf layer empty; gzip -k layer");
    let [layer, packed] = ["layer", "layer.gz"].map(|name| fs::read(sandbox.work.join(name)).unwrap());
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let rootfs = json!({"type": "layers", "diff_ids": [digest(&layer)]});
    let config = json!({"os": "linux", "architecture": architecture, "config": {"Cmd": ["/absent"]}, "rootfs": rootfs});
    let config = config.to_string().into_bytes();
    let blob = |kind: &str, bytes: &[u8]| json!({"mediaType": format!("application/vnd.docker.{kind}"), "size": bytes.len(), "digest": digest(bytes)});
    let manifest = json!({
        "schemaVersion": 2, "mediaType": MANIFEST_TYPE,
        "config": blob("container.image.v1+json", &config), "layers": [blob("image.rootfs.diff.tar.gzip", &packed)],
    });
    serve_http(move |uri: Uri, headers: HeaderMap| async move {
        if headers.get(header::AUTHORIZATION).is_none_or(|sent| *sent != format!("Basic {login}")) {
            return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=test")]).into_response();
        }
        match [config, packed].into_iter().find(|blob| uri.path().ends_with(&digest(blob))) {
            Some(blob) => blob.into_response(),
            None => ([(header::CONTENT_TYPE, MANIFEST_TYPE)], manifest.to_string()).into_response(),
        }
    })
}

#[test]
fn a_missing_image_is_pulled_with_the_users_login() {
    let sandbox = Sandbox::new(by_turn(vec![done()]));
    let login = base64::prelude::BASE64_STANDARD.encode("me:made-up-password");
    let host = registry(&sandbox, login.clone());
    fs::write(sandbox.path("registries.conf"), format!("[[registry]]\nlocation = '{host}'\ninsecure = true\n"))
        .unwrap();
    let (config, registries) = (sandbox.path(""), sandbox.path("registries.conf"));
    let sandbox =
        sandbox.var("DOCKER_CONFIG", config.display()).var("CONTAINERS_REGISTRIES_CONF", registries.display());
    let run = format!("agent run --prompt 'do the task' --image {host}/team/agent");
    sandbox.hx(&run, 10).complains("your registry login");

    fs::write(sandbox.path("config.json"), json!({"auths": {&host: {"auth": login}}}).to_string()).unwrap();
    // The image has no program, so the start is as far as it gets.
    sandbox.hx(&run, 10).complains("complete").complains("cannot start the container");
    sandbox.assert_clean();
    engine(&format!("rmi {host}/team/agent"));
}
