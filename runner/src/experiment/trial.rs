//! Starts a cell once with no request, so that what would fail in every sample is found before anything is spent.

use hx_contract::envelope::Skills;
use hx_contract::fork::Check;
use hx_policy::Cell;

use super::log::{Ending, Purpose};
use super::order::{ContainerError, Order};
use super::{Experiment, Recording, Sampler, Stopped};
use crate::error::{Error, Result};
use crate::machine::store::{Home, OutputDir};
use crate::recorded::compare::{Answer, NO_SUCH_PROGRAM, Sample};
use crate::recorded::run::{Interrupt, Logins};
use crate::task::grader::{Graders, HiddenFiles};

/// How getopt, the shells and Node word it, after the program's name.
const REFUSED_OPTION: [&str; 5] =
    ["invalid option", "unrecognized option", "illegal option", "unknown option", "bad option"];

pub struct Trial {
    /// On the files at the anchor.
    pub check: Option<Check>,
    pub answers: Vec<Answer>,
    pub skills: Skills,
}

impl Sampler {
    /// Tries the cells that have not passed a trial before. The result is in the order of `cells`.
    pub async fn try_out(&mut self, cells: &[Cell]) -> Result<Vec<Result<Trial, Error>>, Stopped> {
        let untried = cells.iter().filter(|cell| self.experiment.trial(**cell).is_err());
        self.dry_run(&Vec::from_iter(untried.copied())).await?;
        // The graders are the same for every arm.
        let controls = cells.iter().filter(|cell| cell.arm == 0);
        let started =
            controls.filter_map(|cell| Some((*cell, self.experiment.log.counted(Purpose::Trial(*cell))?.place)));
        let (graders, _) = self.graders_due(&Vec::from_iter(started)).await?;
        self.run(graders).await?;
        Ok(cells.iter().map(|cell| self.experiment.trial(*cell)).collect())
    }
}

impl Experiment {
    pub fn trial(&self, cell: Cell) -> Result<Trial, Error> {
        let attempt = self.log.last(Purpose::Trial(cell));
        let attempt = match attempt.map(|attempt| (&attempt.ending, attempt)) {
            Some((Some(Ending::Counted(_)), attempt)) => attempt,
            Some((Some(Ending::Lost { why, .. }), _)) => {
                return Err(Error::failure(format!("a sample cannot start: {why}")));
            }
            _ => return Err(Error::failure("its set-up has not been tried")),
        };
        if let Some(why) = self.graders_of(cell.case, attempt.place).into_iter().find_map(|it| self.failure_of(it)) {
            return Err(Error::failure(why));
        }
        let check = self.check_of(cell.case, attempt);
        let command = self.plan.subjects[cell.case].graders.check.as_deref().unwrap_or_default();
        if let Some(check) = &check
            && (self.plan.is_at_the_end(cell) || !may_yet_appear(command))
        {
            refuse_if_it_cannot_run(command, check)?;
        }
        let answers = self.new_grade(cell.case, attempt, &[]).judges;
        Ok(Trial { check, answers, skills: Sample::of_folder(self.folder(&attempt.dir)).traced.skills })
    }
}

impl Recording {
    /// Tries the check on the files at `turn`, with no experiment. That it cannot be tried is only a warning.
    pub async fn try_check(&self, home: &Home, turn: u64, graders: &Graders, setup: Option<&str>) -> Result<()> {
        let Some(command) = &graders.check else { return Ok(()) };
        let interrupt = Interrupt::on_signals()?;
        match self.check_at(home, turn, graders, setup, &interrupt).await {
            _ if interrupt.is_raised() => return Err(Error::failure("interrupted")),
            Ok(check) => {
                if !may_yet_appear(command) {
                    refuse_if_it_cannot_run(command, &check)?;
                }
                warning_about(&check).iter().for_each(|warning| tracing::warn!("{warning}"));
            }
            Err(error) => tracing::warn!("the check is not tried, and `hx test` will do that: {error}"),
        }
        Ok(())
    }

    async fn check_at(
        &self,
        home: &Home,
        turn: u64,
        graders: &Graders,
        setup: Option<&str>,
        interrupt: &Interrupt,
    ) -> Result<Check> {
        let (cut, scratch) = (self.cut_at(turn)?, home.scratch()?);
        let [fork, hidden, output] = ["fork", "hidden", "output"].map(|name| scratch.path().join(name));
        let (_, launcher) = self.runtime(&cut, None, false, &[]).await?;
        cut.write(&fork)?;
        let mut settings = launcher.setup.settings_over(&cut.settings)?;
        if let Some(setup) = setup {
            settings = settings.set_up_by(setup.to_owned());
        }
        if let Some(dir) = &graders.hidden {
            HiddenFiles::read(dir)?.write(&hidden)?;
        }
        let launcher = launcher.with_dependencies_of_fork(&fork, &settings, Logins::Withheld, interrupt).await?;
        let (hidden, output) = (graders.hidden.as_ref().map(|_| hidden), OutputDir::new(&output));
        let order = Order::for_check(&launcher, settings, graders, &OutputDir::new(&fork), hidden)?;
        order
            .carry_out(&output, interrupt)
            .await
            .map_err(|(ContainerError::NoStart(error) | ContainerError::Fatal(error))| error)?;
        output.check().ok_or_else(|| Error::failure(Sample::of_folder(output.clone()).lost.unwrap_or_default()))
    }
}

/// A script in the workspace may be the very thing that the agent is to write.
fn may_yet_appear(command: &str) -> bool {
    command.split_whitespace().any(|word| word.starts_with("./"))
}

fn refuse_if_it_cannot_run(command: &str, check: &Check) -> Result<()> {
    let Some(cause) = check.could_not_start.as_deref().or(refused_option(command, check)) else { return Ok(()) };
    Err(Error::usage(format!("the check cannot run: {cause}")).hint(
        "correct the check, or install what it needs with --setup or in the image; \
         a file that the agent is still to write is named as ./FILE",
    ))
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
    pub fn warning(&self) -> Option<String> {
        warning_about(self.check.as_ref()?)
    }
}

/// For a check that started, and then missed a program.
fn warning_about(check: &Check) -> Option<String> {
    let code = check.exit_code.filter(|code| NO_SUCH_PROGRAM.contains(code))?;
    let words = check.output.lines().next_back().unwrap_or_default();
    Some(format!(
        "the check exits {code} on the files that samples start with ({words}), so it fails unless the agent fixes that"
    ))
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
