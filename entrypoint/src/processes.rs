//! What the kernel knows about our processes: signals, descendants and kills for memory.

use std::collections::HashMap;
use std::fs;
use std::time::{Duration, Instant};

use hx_contract::envelope::StopReason;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use tokio::signal::unix::{self, SignalKind};
use tokio::sync::mpsc;

use crate::Stop;

pub const OUT_OF_MEMORY: &str = "the kernel killed the agent for memory; raise the container's memory limit";
const KILL_PATIENCE: Duration = Duration::from_secs(1);

pub struct Cancellation {
    terminate: unix::Signal,
    interrupt: unix::Signal,
}

impl Cancellation {
    pub fn listen() -> Result<Self, Stop> {
        let listen = |kind| unix::signal(kind).map_err(Stop::while_doing("listen for signals"));
        Ok(Self { terminate: listen(SignalKind::terminate())?, interrupt: listen(SignalKind::interrupt())? })
    }

    pub async fn next(&mut self) -> Stop {
        let signal = tokio::select! {
            _ = self.terminate.recv() => Signal::SIGTERM,
            _ = self.interrupt.recv() => Signal::SIGINT,
        };
        cancelled_by(signal)
    }
}

pub fn cancelling_signals() -> SigSet {
    SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT])
}

pub fn cancelled_by(signal: Signal) -> Stop {
    Stop::new(StopReason::Cancelled, format!("cancelled by {signal}"))
}

/// The same signals for PID 1, each with whether it is known to come from inside the container.
pub fn signals_with_origin() -> std::io::Result<mpsc::UnboundedReceiver<(Signal, bool)>> {
    cancelling_signals().thread_block()?;
    let pending = SignalFd::with_flags(&cancelling_signals(), SfdFlags::SFD_CLOEXEC)?;
    let (sender, receiver) = mpsc::unbounded_channel();
    std::thread::Builder::new().spawn(move || {
        while let Ok(Some(info)) = pending.read_signal() {
            // A sender outside our PID namespace has no id in it.
            let is_inside = Pid::this().as_raw() == 1 && info.ssi_pid != 0;
            let signal = Signal::try_from(info.ssi_signo.cast_signed()).unwrap_or(Signal::SIGTERM);
            let _ = sender.send((signal, is_inside));
        }
    })?;
    Ok(receiver)
}

/// Ends every process below `root` but this one: politely for `grace`, then by force.
/// It walks the tree because `kill(-1)` would reach the host's processes under `--pid host`.
pub async fn end_descendants(root: Pid, grace: Duration) {
    end_all(|| living_descendants(root), grace).await;
}

/// The same, but a checkpoint that is being taken keeps its git.
pub async fn end_the_agents_work(root: Pid, grace: Duration) {
    end_all(
        || Vec::from_iter(living_descendants(root).into_iter().filter(|pid| !takes_a_checkpoint(pid.as_raw()))),
        grace,
    )
    .await;
}

fn takes_a_checkpoint(pid: i32) -> bool {
    hx_checkpoint::is_running_git(pid.cast_unsigned())
}

async fn end_all(living: impl Fn() -> Vec<Pid>, grace: Duration) {
    let started = Instant::now();
    let mut asked = grace.is_zero();
    loop {
        let alive = living();
        if alive.is_empty() || started.elapsed() > grace + KILL_PATIENCE {
            return;
        }
        let signal =
            if started.elapsed() >= grace { Some(Signal::SIGKILL) } else { (!asked).then_some(Signal::SIGTERM) };
        asked = true;
        for pid in alive {
            let _ = kill(pid, signal);
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

/// Ends this process's own children, but for a checkpoint's git. What they leave running passes to PID 1, and lives on.
pub async fn end_children() {
    let started = Instant::now();
    while started.elapsed() < KILL_PATIENCE {
        let children = children_by_parent().remove(&Pid::this().as_raw()).unwrap_or_default();
        let alive: Vec<_> =
            children.into_iter().filter(|(pid, is_alive)| *is_alive && !takes_a_checkpoint(*pid)).collect();
        if alive.is_empty() {
            return;
        }
        for (pid, _) in alive {
            let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

/// Kills all that hangs from this process now: the agent program, and the commands that it is waiting for.
pub fn kill_attached() {
    for pid in living_descendants(Pid::this()).into_iter().filter(|pid| !takes_a_checkpoint(pid.as_raw())) {
        let _ = kill(pid, Signal::SIGKILL);
    }
}

/// Whether any process runs besides PID 1 and this one.
pub fn has_others() -> bool {
    !living_descendants(nix::unistd::getppid()).is_empty()
}

/// Each child's id, and whether it is alive.
fn children_by_parent() -> HashMap<i32, Vec<(i32, bool)>> {
    let mut children = HashMap::<i32, Vec<(i32, bool)>>::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        let stat = fs::read(entry.path().join("stat")).unwrap_or_default();
        let stat = String::from_utf8_lossy(&stat);
        // The command's name comes first, in brackets, and may hold anything.
        let fields: Vec<&str> = stat.rsplit(')').next().unwrap_or_default().split_whitespace().collect();
        if let (Some(state), Some(Ok(parent))) = (fields.first(), fields.get(1).map(|parent| parent.parse())) {
            // A zombie that has more than one thread is only a dead main thread.
            let is_alive = *state != "Z" || fields.get(17) != Some(&"1");
            children.entry(parent).or_default().push((pid, is_alive));
        }
    }
    children
}

fn living_descendants(root: Pid) -> Vec<Pid> {
    let mut children = children_by_parent();
    let (mut alive, mut parents) = (Vec::new(), vec![root.as_raw()]);
    while let Some(parent) = parents.pop() {
        for (pid, is_alive) in children.remove(&parent).unwrap_or_default() {
            parents.push(pid);
            alive.extend(Some(Pid::from_raw(pid)).filter(|pid| is_alive && *pid != Pid::this()));
        }
    }
    alive
}

/// The container's count of kills for memory. Engines do not report these reliably.
pub struct OomCounter(u64);

impl OomCounter {
    pub fn now() -> Self {
        let files = ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];
        let events = files.iter().find_map(|file| fs::read_to_string(file).ok()).unwrap_or_default();
        Self(events.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()).unwrap_or(0))
    }

    pub fn has_risen(&self) -> bool {
        Self::now().0 > self.0
    }
}
