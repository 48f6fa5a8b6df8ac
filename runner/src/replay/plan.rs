//! `replay.json`: everything that is decided before the first sample starts.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use hx_contract::parse_versioned;
use hx_contract::patch::Patch;
use serde::{Deserialize, Serialize};

use crate::compare::Rule;
use crate::config::Choices;
use crate::error::{Context, Error, Result};
use crate::store::{self, Home, OutputDir};
use crate::transcript::Anchor;

const PLAN: &str = "replay.json";
/// About as long as most guidance, and no reason to do anything differently.
const PLACEBO: &str = "Go on with the task in whatever way you judge best.";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub version: u32,
    pub replay_id: String,
    pub created_at: String,
    pub source: String,
    pub anchor: Anchor,
    pub patch: Option<Patch>,
    #[serde(flatten)]
    pub method: Method,
    pub choices: Choices,
    pub image_id: Option<String>,
    pub recorded: Recorded,
    /// How the samples' settings differ from the recording's.
    pub overrides: Vec<String>,
    pub caveats: Vec<String>,
    /// In the order that they start.
    pub slots: Vec<Slot>,
}

#[derive(Debug, Clone, Default, clap::Args, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Method {
    /// Stop each sample this many turns after the anchor
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u64).range(1..=100_000))]
    pub turns: Option<u64>,
    /// Run this in each sample's workspace first, to rebuild ignored files
    #[arg(long, value_name = "CMD")]
    pub setup: Option<String>,
    /// Run this in each sample's final workspace, unseen by the model. Exit 0 is a pass
    #[arg(long, value_name = "CMD")]
    pub check: Option<String>,
    /// Exit 1 unless this holds: changed, check-improves, calls:TOOL[:TEXT] or avoids:TOOL[:TEXT]
    #[arg(long, value_name = "RULE")]
    pub expect: Vec<Rule>,
    /// Give the control a neutral text where the patch goes
    #[arg(long)]
    pub placebo: bool,
    /// Give the samples every secret variable, and not only the model's credential
    #[arg(long)]
    pub pass_secrets: bool,
    /// Stop once all the samples together have cost this much
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub max_cost: Option<f64>,
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse().ok();
    amount.filter(|usd: &f64| usd.is_finite() && *usd > 0.0).ok_or("give an amount above 0, such as 2.50")
}

/// What the samples are held against.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Recorded {
    pub image_id: Option<String>,
    pub request_hash: Option<String>,
    pub tree: Option<String>,
    pub left_out: Vec<String>,
    /// What the recording spent after the anchor, in as many turns as a sample may take.
    pub tokens: u64,
    pub cost_usd: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Arm {
    Control,
    Patched,
}

/// A container can read the host paths of its mounts, so a sample's folder has a name that tells nothing.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Slot {
    pub arm: Arm,
    pub name: uuid::Uuid,
}

/// Pairs in random order, so that a provider's drift or an early stop falls on both arms alike.
pub fn shuffled_slots(per_arm: usize) -> Vec<Slot> {
    let pair = |_| if fastrand::bool() { [Arm::Control, Arm::Patched] } else { [Arm::Patched, Arm::Control] };
    (0..per_arm).flat_map(pair).map(|arm| Slot { arm, name: uuid::Uuid::new_v4() }).collect()
}

impl Plan {
    /// The anchor is left out, since the fork has settled it.
    pub fn patch_for(&self, arm: Arm) -> Option<Patch> {
        let patch = self.patch.as_ref()?;
        let text = if arm == Arm::Patched { &patch.text } else { self.method.placebo.then_some(PLACEBO)? };
        Some(Patch { role: patch.role, text: text.to_owned(), ..Patch::default() })
    }
}

pub struct Replay {
    pub dir: PathBuf,
    pub plan: Plan,
}

impl Replay {
    /// By folder, or by id in the home.
    pub fn find(home: &Home, name: &str) -> Result<Option<Self>> {
        let path = Path::new(name);
        let dir =
            if path.exists() { path.join(PLAN).exists().then(|| path.to_owned()) } else { home.try_find_replay(name)? };
        dir.as_deref().map(Self::open).transpose()
    }

    fn open(dir: &Path) -> Result<Self> {
        let dir = dir.canonicalize().unreadable(dir)?;
        let plan = parse_versioned(&dir.join(PLAN).to_string_lossy(), &OutputDir::new(&dir).read(PLAN)?)?;
        Ok(Self { dir, plan })
    }

    pub fn save(&self) -> Result<()> {
        store::write_json(&self.dir.join(PLAN), &self.plan)
    }

    pub fn fork_dir(&self) -> PathBuf {
        self.dir.join("fork")
    }

    pub fn sample_dir(&self, slot: &Slot) -> PathBuf {
        self.dir.join("samples").join(slot.name.to_string())
    }

    /// Attempts that were replaced by another. They were paid for, and are never judged.
    pub fn lost_dir(&self, arm: Arm) -> PathBuf {
        self.dir.join(if arm == Arm::Control { "lost/control" } else { "lost/patched" })
    }

    pub fn lost_attempts(&self, arm: Arm) -> Vec<OutputDir> {
        fs::read_dir(self.lost_dir(arm))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| OutputDir::new(&entry.path()))
            .collect()
    }

    /// Held while samples are being started.
    pub fn lock(&self) -> Result<File> {
        let folder = File::open(&self.dir).cannot("open", &self.dir)?;
        match folder.try_lock() {
            Ok(()) => Ok(folder),
            Err(TryLockError::WouldBlock) => {
                Err(Error::usage("another hx is running this replay").hint("wait for it, or stop it with Ctrl-C"))
            }
            Err(TryLockError::Error(error)) => Err(error).cannot("lock", &self.dir),
        }
    }

    /// For a replay that has nothing to keep.
    pub fn discard(&self, home: &Home) {
        // The folder itself may be one that the user made for --out.
        for entry in fs::read_dir(&self.dir).into_iter().flatten().flatten() {
            let _ = fs::remove_file(entry.path()).or_else(|_| store::remove_tree(&entry.path()));
        }
        let _ = store::remove_tree(&home.replay_dir(&self.plan.replay_id));
    }
}
