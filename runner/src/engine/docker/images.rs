//! Pulls and builds images, with their progress.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use bollard::Docker;
use bollard::auth::DockerCredentials;
use bollard::query_parameters::{BuildImageOptions, CreateImageOptions};
use docker_credential::DockerCredential;
use futures_util::{Stream, StreamExt};

use super::{ApiError, failed};
use crate::config::Network;
use crate::engine::Build;
use crate::error::{Error, Result};

/// The client's timeout ends with the headers, so a stream that stalls needs one of its own.
const STALL: Duration = Duration::from_secs(1800);
const HUB: &str = "docker.io";
/// The name under which Docker keeps its login for the default registry.
const HUB_LOGIN: &str = "https://index.docker.io/v1/";
const BUILD_LOG_LINES: usize = 15;

async fn next<T>(stream: &mut (impl Stream<Item = Result<T, ApiError>> + Unpin), operation: &str) -> Result<Option<T>> {
    let item = tokio::time::timeout(STALL, stream.next()).await.unwrap_or(Some(Err(ApiError::RequestTimeoutError)));
    item.transpose().map_err(failed(operation))
}

pub async fn pull(client: &Docker, name: &str) -> Result<()> {
    // With no tag at all, Docker would pull every tag.
    let has_version = name.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
    let from_image = Some(if has_version { name.to_owned() } else { format!("{name}:latest") });
    let options = CreateImageOptions { from_image, ..CreateImageOptions::default() };
    let mut stream = std::pin::pin!(client.create_image(Some(options), None, login(name)));
    let mut shown = HashMap::new();
    while let Some(update) = next(&mut stream, &format!("pull {name}")).await? {
        let (layer, status) = (update.id.unwrap_or_default(), update.status.unwrap_or_default());
        let quarter = update
            .progress_detail
            .and_then(|it| (4 * it.current?).checked_div(it.total?))
            .map(|n| format!(" {}%", 25 * n));
        let line = format!("{layer} {status}{}", quarter.unwrap_or_default());
        if shown.insert(layer, line.clone()).as_ref() != Some(&line) {
            tracing::info!("  {}", line.trim());
        }
    }
    Ok(())
}

/// The user's `docker login` or `podman login` for the image's registry.
fn login(image: &str) -> Option<DockerCredentials> {
    let registry = image
        .split_once('/')
        .map(|(first, _)| first)
        .filter(|first| first.contains(['.', ':']) || *first == "localhost");
    let registry = registry.unwrap_or(HUB);
    let server = if registry == HUB { HUB_LOGIN } else { registry };
    let found =
        docker_credential::get_credential(server).or_else(|_| docker_credential::get_podman_credential(registry));
    let credentials = DockerCredentials { serveraddress: Some(server.to_owned()), ..DockerCredentials::default() };
    Some(match found.ok()? {
        DockerCredential::IdentityToken(token) => DockerCredentials { identitytoken: Some(token), ..credentials },
        DockerCredential::UsernamePassword(user, password) => {
            DockerCredentials { username: Some(user), password: Some(password), ..credentials }
        }
    })
}

pub async fn build(client: &Docker, build: &Build) -> Result<()> {
    let options = BuildImageOptions {
        dockerfile: "Containerfile".into(),
        t: Some(build.tag.clone()),
        buildargs: Some(build.all_args().into_iter().collect()),
        networkmode: (build.network == Network::Host).then(|| "host".into()),
        rm: true,
        forcerm: true,
        ..BuildImageOptions::default()
    };
    let logins =
        build.args.values().filter_map(|image| login(image)).filter_map(|it| Some((it.serveraddress.clone()?, it)));
    let context = bollard::body_full(build.context()?.into());
    let mut stream = std::pin::pin!(client.build_image(options, Some(logins.collect()), Some(context)));
    let mut log = VecDeque::new();
    loop {
        match next(&mut stream, "build the image").await {
            Ok(None) => return Ok(()),
            Ok(Some(update)) => {
                for line in update.stream.iter().flat_map(|text| text.lines()).filter(|line| !line.trim().is_empty()) {
                    if line.contains("STEP ") || line.starts_with("Step ") {
                        tracing::info!("  {line}");
                        log.clear();
                    } else {
                        log.push_back(line.to_owned());
                        log.drain(..log.len().saturating_sub(BUILD_LOG_LINES));
                    }
                }
            }
            Err(error) => {
                log.iter().for_each(|line| tracing::info!("    {line}"));
                return Err(Error::hint(
                    error,
                    "the build needs the base images and the Debian, npm and Rust package registries; --build-arg names other bases",
                ));
            }
        }
    }
}
