//! Where pi's settings for this run are.

pub(super) fn agent_dir() -> std::path::PathBuf {
    std::path::Path::new(super::SCRATCH).join("pi")
}
