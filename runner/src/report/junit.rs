//! JUnit XML: a case for each rule. With no rule, or an invalid experiment, the verdict is a case itself.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Report, Tone};
use crate::display::text;

pub fn render(report: &Report) -> Result<String, quick_junit::SerializeError> {
    let case = |name: &str, problem: Option<NonSuccessKind>, detail: &str| {
        let mut status = problem.map_or_else(TestCaseStatus::success, TestCaseStatus::non_success);
        status.set_message(text::fit(detail, 500));
        let mut case = TestCase::new(text::visible(name), status);
        case.set_classname(if report.comparison.is_some() { "hx.replay" } else { "hx.run" })
            .set_system_out(text::visible_lines(detail));
        case
    };
    let verdict = format!("{}. {}", report.headline, report.summary);
    let rules = report.comparison.iter().flat_map(|comparison| &comparison.expectations);
    let mut cases: Vec<TestCase> =
        rules.map(|it| case(&it.rule, (!it.held).then_some(NonSuccessKind::Failure), &it.detail)).collect();
    match (report.comparison, report.tone) {
        (Some(_), Tone::Bad) => cases.push(case("verdict", Some(NonSuccessKind::Error), &verdict)),
        (Some(_), _) => cases.extend(cases.is_empty().then(|| case("verdict", None, &verdict))),
        (None, tone) => cases.push(case("run", (tone != Tone::Good).then_some(NonSuccessKind::Failure), &verdict)),
    }
    let mut suite = TestSuite::new(text::visible(&report.title));
    suite.add_test_cases(cases).set_system_out(verdict);
    quick_junit::Report::new("hx").add_test_suite(suite).to_string()
}
