//! Starts a cell once with no request, so that what would fail in every sample is found before anything is spent.

use hx_contract::envelope::Skills;
use hx_contract::fork::Check;
use hx_policy::Cell;

use super::log::{Ending, Purpose};
use super::{Experiment, Lab, Stopped};
use crate::compare::Sample;
use crate::error::Error;

/// What a shell gives for a program that it cannot find or cannot run.
const NO_SUCH_PROGRAM: [i32; 2] = [126, 127];

/// How getopt begins its complaints, after the program's name.
const REFUSED_OPTION: [&str; 2] = ["invalid option", "unrecognized option"];

pub struct Trial {
    /// On the files at the anchor.
    pub check: Option<Check>,
    pub skills: Skills,
}

impl Lab {
    /// Tries the cells that have not passed a trial before. The result is in the order of `cells`.
    pub async fn try_out(&mut self, cells: &[Cell]) -> Result<Vec<Result<Trial, Error>>, Stopped> {
        let untried = cells.iter().filter(|cell| self.experiment.trial(**cell).is_err());
        self.dry_run(&Vec::from_iter(untried.copied())).await?;
        Ok(cells.iter().map(|cell| self.experiment.trial(*cell)).collect())
    }
}

impl Experiment {
    pub fn trial(&self, cell: Cell) -> Result<Trial, Error> {
        let attempt = self.log.last(Purpose::Trial(cell));
        let folder = match attempt.map(|attempt| (&attempt.ending, self.folder(&attempt.dir))) {
            Some((Some(Ending::Counted(_)), folder)) => folder,
            Some((Some(Ending::Lost { why, .. }), _)) => {
                return Err(Error::failure(format!("a sample cannot start: {why}")));
            }
            _ => return Err(Error::failure("its set-up has not been tried")),
        };
        let check = folder.check();
        let command = self.plan.subjects[cell.case].check.as_deref().unwrap_or_default();
        let cause =
            check.as_ref().and_then(|check| check.could_not_start.as_deref().or(refused_option(command, check)));
        // A script in the workspace may be the very thing that the agent is to write, unless the run is over.
        let may_yet_appear =
            !self.plan.is_at_the_end(cell) && command.split_whitespace().any(|word| word.starts_with("./"));
        if let Some(cause) = cause.filter(|_| !may_yet_appear) {
            return Err(Error::usage(format!("the check cannot run: {cause}"))
                .hint("correct the check, or install what it needs with --setup or in the image"));
        }
        Ok(Trial { check, skills: Sample::of_folder(folder).traced.skills })
    }
}

/// A typo can name another real program, or a flag that the right one lacks. It then starts, and only complains.
fn refused_option<'a>(command: &str, check: &'a Check) -> Option<&'a str> {
    let program = command.split_whitespace().next()?;
    let first_line = check.output.lines().next()?;
    let complaint = first_line.strip_prefix(program)?.strip_prefix(": ")?;
    let is_refused = !check.passed && REFUSED_OPTION.iter().any(|words| complaint.starts_with(words));
    is_refused.then_some(first_line)
}

impl Trial {
    /// For a check that started, and then missed a program.
    pub fn warning(&self) -> Option<String> {
        let check = self.check.as_ref()?;
        let code = check.exit_code.filter(|code| NO_SUCH_PROGRAM.contains(code))?;
        let words = check.output.lines().next_back().unwrap_or_default();
        Some(format!(
            "on the files at the anchor the check exits {code} ({words}), so it fails unless the agent mends that"
        ))
    }
}
