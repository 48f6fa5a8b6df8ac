//! Reads a pod's status, keeping the cluster's own words for anything that went wrong.

use k8s_openapi::api::core::v1::{ContainerState, Pod};

use super::courier::{AGENT, COURIER};
use crate::machine::engine::Exit;

/// Waiting does not mend these.
const HOPELESS: [&str; 5] =
    ["ErrImageNeverPull", "InvalidImageName", "CreateContainerError", "RunContainerError", "CrashLoopBackOff"];

pub enum Phase {
    /// With the reason, if it is more than the usual start-up.
    Pending(Option<String>),
    /// The image could not be pulled. In a burst of pods that often passes.
    PullFailed(String),
    Running,
    /// The agent has ended, and the courier still holds its outputs.
    Ended(Exit),
    Lost(String),
}

fn words(reason: &Option<String>, message: &Option<String>) -> String {
    [reason, message].into_iter().flatten().map(|text| text.trim()).collect::<Vec<_>>().join(": ")
}

pub fn phase_without_pod(refusal: Option<String>) -> Phase {
    match refusal {
        Some(why) if !why.contains("exceeded quota") && !why.contains("status unknown for quota") => Phase::Lost(why),
        why => Phase::Pending(why),
    }
}

pub fn phase(pod: &Pod) -> Phase {
    let status = pod.status.clone().unwrap_or_default();
    let conditions = status.conditions.unwrap_or_default();
    let condition = |kind: &str, state: &str| {
        conditions.iter().find(|it| it.type_ == kind && it.status == state).map(|it| words(&it.reason, &it.message))
    };
    if let Some(why) =
        condition("DisruptionTarget", "True").or(status.reason.as_ref().map(|_| words(&status.reason, &status.message)))
    {
        return Phase::Lost(format!("the pod was ended by the cluster: {why}"));
    }
    if pod.metadata.deletion_timestamp.is_some() {
        return Phase::Lost("the pod was deleted".into());
    }

    let containers = status.container_statuses.unwrap_or_default();
    let container = |name: &str| containers.iter().find(|container| container.name == name);
    let state = |name| container(name).and_then(|container| container.state.clone()).unwrap_or_default();
    match (state(AGENT), state(COURIER)) {
        (_, ContainerState { terminated: Some(ended), .. }) => Phase::Lost(format!(
            "the pod's outputs are gone, since the container that hands them over ended: {}",
            words(&ended.reason, &ended.message)
        )),
        (ContainerState { waiting: Some(waiting), .. }, _) | (_, ContainerState { waiting: Some(waiting), .. }) => {
            let why = words(&waiting.reason, &waiting.message);
            match waiting.reason.as_deref().unwrap_or_default() {
                reason if HOPELESS.contains(&reason) => Phase::Lost(why),
                "ErrImagePull" | "ImagePullBackOff" => Phase::PullFailed(why),
                reason => Phase::Pending((reason != "ContainerCreating").then_some(why)),
            }
        }
        (ContainerState { terminated: Some(ended), .. }, _) => Phase::Ended(Exit {
            code: Some(ended.exit_code.into()),
            is_oom: ended.reason.as_deref() == Some("OOMKilled"),
            image_id: container(AGENT).map(|agent| agent.image_id.clone()),
            detail: words(&ended.reason, &ended.message),
        }),
        (ContainerState { running: Some(_), .. }, ContainerState { running: Some(_), .. }) => Phase::Running,
        _ => Phase::Pending(condition("PodScheduled", "False")),
    }
}
