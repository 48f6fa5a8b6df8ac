//! What a seed asks of hx.

use std::path::{Path, PathBuf};
use std::time::Duration;

use hx_contract::agent::Agent;
use hx_scripted_model::Protocol;

use crate::fault::Fault;
use crate::provider::{Provider, TURNS, Trouble};
use crate::support::sandbox::{Sandbox, Started};
use crate::support::scripts::PATCH;

/// What the file `steps` holds once a run has taken each of its steps once.
pub const STEPS: &str = "0\n1\n";
pub const SAMPLES_AN_ARM: usize = 1;
/// Far above what a run takes on a busy machine.
const TIMEOUT_FOR_A_SILENCE_SEC: u64 = 20;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Run,
    /// Its verification can never pass.
    DoomedRun,
    /// Every patched sample passes its check, and no control does.
    Replay,
}

#[derive(Debug, Clone)]
pub struct Plan {
    pub kind: Kind,
    pub agent: Agent,
    pub is_restricted: bool,
    pub fault: Fault,
    /// The fault comes `delay` after this many requests have arrived.
    pub requests: usize,
    pub delay: Duration,
}

impl Plan {
    pub fn of(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let kind = match random.u8(..10) {
            0..6 => Kind::Run,
            6..8 => Kind::DoomedRun,
            _ => Kind::Replay,
        };
        let fault = Fault::draw(&mut random);
        let requests = random.usize(..=if kind == Kind::Replay { 2 * SAMPLES_AN_ARM * (TURNS - 1) } else { TURNS });
        let delay = Duration::from_millis(random.u64(..if requests == 0 { 1200 } else { 250 }));
        let is_restricted = matches!(fault, Fault::Gateway(_)) || random.u8(..8) == 0;
        Self { kind, agent: random.choice(Agent::ALL).unwrap(), is_restricted, fault, requests, delay }
    }
}

pub struct Job<'a> {
    pub plan: &'a Plan,
    pub sandbox: Sandbox,
    pub provider: Provider,
    /// Holds the home, where the fault is a full disk.
    pub small_disk: PathBuf,
    _on_small_disk: tempfile::TempDir,
}

impl<'a> Job<'a> {
    pub fn prepare(plan: &'a Plan, small_disk: &Path) -> Self {
        let provider = Provider::default();
        let mut sandbox = Sandbox::new(provider.serve()).var("HX_MODEL_API_KEY", "made-up-model-key");
        let on_small_disk = tempfile::tempdir_in(small_disk).unwrap();
        if plan.fault == Fault::FullDisk {
            sandbox.home = on_small_disk.path().join("home");
        }
        match plan.agent {
            Agent::Pi => sandbox.use_protocol(Protocol::OpenAi),
            agent => sandbox.use_agent(agent),
        }
        if plan.kind == Kind::Replay {
            sandbox.record("");
        }
        provider.begin(match plan.fault {
            Fault::Provider(trouble) => Some((plan.requests.max(1), trouble)),
            _ => None,
        });
        Self { plan, sandbox, provider, small_disk: small_disk.to_owned(), _on_small_disk: on_small_disk }
    }

    pub fn start(&self) -> Started {
        let mut line = match self.plan.kind {
            Kind::Run => format!("agent run --prompt task --verify 'printf \"{STEPS}\" | cmp - steps'"),
            Kind::DoomedRun => format!("agent run --prompt task --verify false --env HX_MAX_ROUNDS={TURNS}"),
            Kind::Replay => format!("replay last {PATCH} --samples {SAMPLES_AN_ARM} --jobs 2 --check 'grep 1g steps'"),
        };
        if self.plan.is_restricted {
            line += " --network restricted";
        }
        if self.plan.fault == Fault::Provider(Trouble::Silence) {
            line += &format!(" --env HX_TIMEOUT_SEC={TIMEOUT_FOR_A_SILENCE_SEC}");
        }
        self.sandbox.start(&format!("{line} --json"))
    }
}
