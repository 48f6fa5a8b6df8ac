//! What hx adds to the start of the agents whose requests pass through the gateway.

use hx_contract::agent::Agent;

use crate::containers::Bench;
use crate::measure::*;
use crate::support::agents::{MADE_UP_KEY, image_of, protocol_of};

/// The flags of `podman run` for the agent by itself, with the same skills and without its other traffic.
fn bare(agent: Agent, url: &str) -> String {
    let (image, skills) = (image_of(agent), vendored_skills());
    match agent {
        Agent::Codex => format!(
            "-v {skills}:/root/.agents/skills:ro --entrypoint /opt/hx/agents/codex/bin/codex {image} exec --json \
             --dangerously-bypass-approvals-and-sandbox -c analytics.enabled=false -c check_for_update_on_startup=false \
             -c features.plugins=false -c features.apps=false -c features.api_key_model_discovery=false \
             -c model_provider=bench \
             -c 'model_providers.bench={{name=\"bench\", base_url=\"{url}\", env_key=\"OPENAI_API_KEY\"}}' '$hxflow go task'"
        ),
        _ => format!(
            "-v {skills}:/root/.claude/skills:ro -e CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 -e DISABLE_AUTOUPDATER=1 \
             --entrypoint /opt/hx/agents/claude/claude {image} --print '/hxflow go task'"
        ),
    }
}

fn vendored_skills() -> String {
    crate::support::fixture("../../../skills").canonicalize().unwrap().display().to_string()
}

pub fn start() {
    for (agent, provider) in Agent::ALL.into_iter().filter_map(|agent| Some((agent, agent.provider()?))) {
        let bench = Bench::with_turns(1);
        let url = bench.0.model.base_url(protocol_of(agent));
        let model = format!("-e {}={url} -e {}={MADE_UP_KEY}", provider.base_url_var, provider.key_var);
        let time = |flags: &str| bench.to_last_request(|| bench.podman(&format!("{model} {flags}")));
        let (ours, theirs) = (format!("-e REQUIREMENT=task {}", image_of(agent)), bare(agent, &url));
        let times = medians(21, [&mut || time(&ours), &mut || time(&theirs)]);
        ratio_row(
            &format!("{}'s start to its first request", agent.title()),
            &format!("bare `{agent}`"),
            times,
            "s",
            1.15,
        );
    }
}
