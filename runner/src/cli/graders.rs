//! The flags that say what passing is, which all the experiments' commands share.

use std::path::PathBuf;

use crate::error::{AboutPath, Result};
use crate::task::grader::Graders;

/// An experiment that goes on has settled these.
pub const GRADER_FLAGS: [&str; 6] = ["check", "protect", "may_edit", "hidden", "judge", "judge_model"];

#[derive(clap::Args)]
#[group(skip)]
pub struct GraderFlags {
    /// A sample passes if this exits 0 in its final workspace. The agent does not see it
    #[arg(long, value_name = "CMD", help_heading = "Grading")]
    check: Option<String>,
    /// More files that the check depends on. A sample that passes only by changing them fails
    #[arg(long, value_name = "GLOB", value_parser = words, help_heading = "Grading")]
    protect: Vec<String>,
    /// Files that the agent may change, although the check depends on them
    #[arg(long, value_name = "GLOB", value_parser = words, help_heading = "Grading")]
    may_edit: Vec<String>,
    /// A folder of files that the agent never sees, copied into the workspace for the check
    #[arg(long, value_name = "DIR", help_heading = "Grading")]
    hidden: Option<PathBuf>,
    /// A yes-or-no question that a model answers about each sample. Yes passes. Can be repeated
    #[arg(long, value_name = "QUESTION", value_parser = words, help_heading = "Grading")]
    judge: Vec<String>,
    /// The model that answers --judge [default: judgeModel in hx.yaml, or the control's model]
    #[arg(long, value_name = "MODEL", value_parser = words, help_heading = "Grading")]
    judge_model: Option<String>,
}

fn words(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it is empty") } else { Ok(text.trim().to_owned()) }
}

impl GraderFlags {
    pub fn read(&self) -> Result<Graders> {
        Ok(Graders {
            check: self.check.clone().filter(|check| !check.trim().is_empty()),
            protect: self.protect.clone(),
            may_edit: self.may_edit.clone(),
            hidden: self.hidden.as_ref().map(|dir| dir.canonicalize().unreadable(dir)).transpose()?,
            rules: Vec::new(),
            judges: self.judge.clone(),
            judge_model: self.judge_model.clone(),
        })
    }
}
