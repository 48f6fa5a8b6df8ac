//! The HTML report. askama escapes every value, and the page's policy lets only its one script run.

use askama::Template;
use base64::Engine;
use hx_contract::mask::Masker;
use sha2::{Digest, Sha256};

use super::row::{Entry, Row};
use super::{Report, Tone};
use crate::compare::{Behaviour, p_text};
use crate::display::text;

const SCRIPT: &str = include_str!("../../templates/report.js");
const STYLE: &str = include_str!("../../templates/report.css");
/// All excerpts together, so that a large replay still opens in a browser.
const EXCERPT_BUDGET: usize = 10_000_000;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report<'a>,
    script_hash: String,
    varying: Vec<&'a Behaviour>,
    constant: Vec<&'a Behaviour>,
    panels: Vec<Panel<'a>>,
}

struct Panel<'a> {
    row: &'a Row<'a>,
    entries: Vec<Entry>,
    changes: String,
    check_output: String,
}

pub fn render(report: &Report, masker: &Masker) -> askama::Result<String> {
    let calls: usize = report.rows.iter().map(|row| row.sample.decisions().len()).sum();
    let excerpt_bytes = (EXCERPT_BUDGET / (3 * calls).max(1)).clamp(100, 4000);
    let panel = |row| Panel {
        row,
        entries: Row::entries(row, masker, excerpt_bytes),
        changes: row.changes(masker),
        check_output: row.check_output(),
    };
    let (varying, constant) = report.comparison.iter().flat_map(|it| &it.behaviours).partition(|it| it.varies());
    let script_hash = base64::prelude::BASE64_STANDARD.encode(Sha256::digest(SCRIPT));
    Page { report, script_hash, varying, constant, panels: report.rows.iter().map(panel).collect() }.render()
}

impl Page<'_> {
    fn tone(&self) -> &'static str {
        match self.report.tone {
            Tone::Good => "good",
            Tone::Open => "open",
            Tone::Bad => "bad",
        }
    }

    /// Colours a decision by the arm that does it more, if that is beyond chance.
    fn leaning(&self, entry: &Entry) -> &'static str {
        let mut significant = self.varying.iter().take_while(|it| it.is_significant());
        match significant.find(|it| entry.behaviours.contains(&it.name)) {
            Some(behaviour) if behaviour.rates.shift() > 0.0 => "patched",
            Some(_) => "control",
            None => "",
        }
    }
}

fn percent(rate: &f64) -> String {
    format!("{:.1}%", 100.0 * rate)
}

fn line_class(line: &str) -> &'static str {
    match line.as_bytes() {
        _ if ["diff ", "index ", "--- ", "+++ ", "@@"].iter().any(|start| line.starts_with(start)) => "meta",
        [b'+', ..] => "add",
        [b'-', ..] => "del",
        _ => "",
    }
}
