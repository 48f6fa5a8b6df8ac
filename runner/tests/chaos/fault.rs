//! The faults, and how each is dealt.

use std::fs;
use std::io::Write;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGKILL, SIGTERM};
use nix::sys::signal::kill;
use nix::unistd::Pid;

use crate::job::Job;
use crate::provider::Trouble;
use crate::support::sandbox::{Started, engine};

const POLL: Duration = Duration::from_millis(5);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    Hx(Signal),
    Container(Signal),
    Gateway(Signal),
    Service(Signal),
    Provider(Trouble),
    FullDisk,
}

/// A fault that was dealt. A disk stays full until this is dropped.
#[derive(Default)]
pub struct Blow(#[expect(dead_code, reason = "only held")] Option<tempfile::NamedTempFile>);

impl Fault {
    pub fn draw(random: &mut fastrand::Rng) -> Self {
        let hard_or_soft = random.choice([SIGKILL, SIGTERM]).unwrap();
        match random.u8(..20) {
            0..5 => Self::Hx(random.choice([SIGKILL, SIGKILL, SIGTERM, SIGINT, SIGHUP]).unwrap()),
            5..8 => Self::Container(random.choice([SIGKILL, SIGTERM, SIGINT]).unwrap()),
            8..10 => Self::Gateway(hard_or_soft),
            10..13 => Self::Service(hard_or_soft),
            13..15 => Self::Provider(Trouble::Status(random.choice([400, 401, 429, 500, 529]).unwrap())),
            15..17 if random.u8(..5) == 0 => Self::Provider(Trouble::Silence),
            15..17 => Self::Provider(random.choice([Trouble::Cut, Trouble::Torn, Trouble::SlowStart]).unwrap()),
            _ => Self::FullDisk,
        }
    }

    pub fn family(self) -> &'static str {
        match self {
            Self::Hx(_) => "A signal to hx",
            Self::Container(_) => "A signal to the container",
            Self::Gateway(_) => "A signal to the gateway",
            Self::Service(_) => "A signal to the engine's service",
            Self::Provider(Trouble::Status(_)) => "An error of the provider",
            Self::Provider(_) => "A cut or a stall of the provider",
            Self::FullDisk => "A full disk",
        }
    }

    /// How many of a replay's samples it can end half-way, so that they must be bought again.
    pub fn samples_at_risk(self) -> usize {
        match self {
            Self::Hx(SIGKILL) | Self::Service(_) => 0,
            Self::Container(_) | Self::Provider(Trouble::Status(400 | 401) | Trouble::Silence) => 1,
            Self::Provider(_) => 0,
            Self::Hx(_) | Self::Gateway(_) | Self::FullDisk => 2,
        }
    }

    /// Waits for the plan's moment, and then for something to hit. `None` if hx ends first, or the model deals it.
    pub fn strike(self, job: &Job, hx: &mut Started) -> Option<Blow> {
        if matches!(self, Self::Provider(_)) {
            return None;
        }
        while job.provider.requests() < job.plan.requests && hx.is_running() {
            std::thread::sleep(POLL);
        }
        std::thread::sleep(job.plan.delay);
        while hx.is_running() {
            if let Some(blow) = self.try_to_strike(job, hx) {
                return Some(blow);
            }
            std::thread::sleep(POLL * 10);
        }
        None
    }

    fn try_to_strike(self, job: &Job, hx: &Started) -> Option<Blow> {
        match self {
            Self::Hx(signal) => hx.signal(signal),
            Self::Container(signal) => signal_a_container(job, "hx.run", signal)?,
            Self::Gateway(signal) => signal_a_container(job, "hx.gateway", signal)?,
            Self::Service(signal) => {
                let pid = fs::read_to_string(job.sandbox.home.join("podman.pid")).ok()?.trim().parse().ok()?;
                kill(Pid::from_raw(pid), signal).ok()?;
            }
            Self::FullDisk => {
                let mut filler = tempfile::NamedTempFile::new_in(&job.small_disk).unwrap();
                while filler.write_all(&[0; 1 << 16]).is_ok() {}
                return Some(Blow(Some(filler)));
            }
            Self::Provider(_) => return None,
        }
        Some(Blow::default())
    }
}

fn signal_a_container(job: &Job, label: &str, signal: Signal) -> Option<()> {
    let listed = engine(&format!("ps --quiet --filter label={} --filter label={label}", job.sandbox.selector()));
    let killed = Command::new("podman").args(["kill", "--signal", signal.as_str(), listed.lines().next()?]).output();
    killed.unwrap().status.success().then_some(())
}
