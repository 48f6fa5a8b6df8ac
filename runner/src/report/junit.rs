//! JUnit XML: a test for each rule, and for whatever else the experiment decides.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Problem, Report};
use crate::recorded::text;

pub fn render(report: &Report) -> Result<String, quick_junit::SerializeError> {
    let case = |name: &str, problem: Option<Problem>, detail: &str| {
        let mut status = match problem {
            None => TestCaseStatus::success(),
            Some(Problem::Failed) => TestCaseStatus::non_success(NonSuccessKind::Failure),
            Some(Problem::Broken) => TestCaseStatus::non_success(NonSuccessKind::Error),
            Some(Problem::Skipped) => TestCaseStatus::skipped(),
        };
        status.set_message(text::fit(detail, 500));
        let mut case = TestCase::new(text::visible(name), status);
        case.set_classname(format!("hx.{}", report.kind)).set_system_out(text::visible_lines(detail.trim()));
        case
    };
    let rules = report.rules.iter().map(|it| case(&it.rule, (!it.held).then_some(Problem::Failed), &it.detail));
    let tests = report.tests.iter().map(|it| case(&it.name, it.problem, &it.detail));
    let mut suite = TestSuite::new(text::visible(&report.title));
    suite.add_test_cases(rules.chain(tests)).set_system_out(format!(
        "{}. {}",
        report.headline,
        format!("{} {}", report.answer, report.summary.join(" ")).trim()
    ));
    quick_junit::Report::new("hx").add_test_suite(suite).to_string()
}
