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

/// How getopt, the shells and Node word it, after the program's name.
const REFUSED_OPTION: [&str; 5] =
    ["invalid option", "unrecognized option", "illegal option", "unknown option", "bad option"];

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
/// Only a trial may judge so, since after the agent has worked the same words can be its doing.
fn refused_option<'a>(command: &str, check: &'a Check) -> Option<&'a str> {
    let program = command.split_whitespace().next()?;
    let first_line = check.output.lines().next()?;
    let complaint = first_line.strip_prefix(program)?.strip_prefix(": ")?.to_lowercase();
    // A shell puts a line number or the option itself first.
    let is_refusal = |part: &str| REFUSED_OPTION.iter().any(|words| part.starts_with(words));
    let is_refused = !check.passed && complaint.split(": ").take(2).any(is_refusal);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_checks_own_program_can_refuse_an_option() {
        for (command, output, is_refused) in [
            ("tset -f a", "tset: invalid option -- 'f'", true),
            ("sh --bogus test.sh", "sh: 0: Illegal option --", true),
            ("bash --bogus test.sh", "bash: --bogus: invalid option", true),
            ("node --bogus", "node: bad option: --bogus", true),
            ("sh test.sh", "app: invalid option -- 'f'", false),
            ("sh test.sh", "sh: 0: cannot open test.sh: No such file", false),
        ] {
            let check = Check::unfinished(output.into());
            assert_eq!(refused_option(command, &check).is_some(), is_refused, "{command}");
        }
    }
}
