//! A transcript as a tree of turns, each under the anchor that follows it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anstyle::Style;
use hx_checkpoint::Change;

use super::{BOLD, CYAN, DIM, GREEN, Out, RED, YELLOW, paint};
use crate::recorded::text;
use crate::recorded::transcript::{Call, Lane, Response, Step, StepKind, Transcript};

const TEXT_LINES: usize = 6;
const THINKING_LINES: usize = 3;
const CHANGED_FILES: usize = 8;

/// The files that each turn changed.
pub type Changes = BTreeMap<u64, Vec<(PathBuf, Change)>>;

pub fn show(out: &mut Out, name: &str, transcript: &Transcript, changes: &Changes, all: bool) {
    let (main, whole) = (transcript.decisions(false).len(), transcript.decisions(true).len());
    let turns = transcript.last_turn().saturating_sub(transcript.session.first_turn) as usize;
    let facts = [
        transcript.format.name().to_owned(),
        text::count(turns, "turn"),
        text::count(if all { whole } else { main }, "decision"),
    ];
    out.fitted("", BOLD, name);
    out.fitted("", DIM, &facts.into_iter().chain(transcript.session.model.clone()).collect::<Vec<_>>().join(" · "));

    let on_main_line: std::collections::HashSet<usize> = transcript.main.iter().copied().collect();
    let (mut has_start, mut folder) = (false, transcript.session.cwd.as_deref());
    for step in transcript.line(all) {
        if out.is_closed {
            return;
        }
        if step.lane == Lane::Main && !std::mem::replace(&mut has_start, true) {
            out.line("");
            out.line(paint(CYAN.bold(), format!("turn:{}", transcript.session.first_turn)));
        }
        show_step(out, step);
        if let Some(files) = changes.get(&step.turn).filter(|_| step.lane == Lane::Main && step.response().is_some()) {
            show_files(out, files, CHANGED_FILES);
        }
        if let Some(new) = step.folder.as_deref().filter(|new| step.lane == Lane::Main && Some(*new) != folder) {
            out.fitted(&paint(YELLOW, "   now in "), Style::new(), new);
            folder = Some(new);
        }
    }

    out.line("");
    let count = |lane| {
        transcript
            .steps
            .iter()
            .enumerate()
            .filter(|(index, step)| step.lane == lane && (lane == Lane::Aborted || !on_main_line.contains(index)))
            .count()
    };
    let hidden = [Lane::Abandoned, Lane::Aborted, Lane::Subagent].map(|lane| (count(lane), lane_name(lane)));
    let hidden: Vec<String> = hidden
        .iter()
        .filter(|it| it.0 > 0 && !all)
        .map(|(count, name)| format!("{name} ({})", text::count(*count, "message")))
        .collect();
    if !hidden.is_empty() {
        out.wrapped([""; 2], YELLOW, &format!("--all also shows: {}.", hidden.join(", ")), usize::MAX);
    }
    out.wrapped([""; 2], DIM, "A note at turn:N is read after that turn, so it can change turn N+1.", usize::MAX);
}

pub fn show_files(out: &mut Out, files: &[(PathBuf, Change)], at_most: usize) {
    for (path, change) in files.iter().take(at_most) {
        let mark = match change {
            Change::Added => paint(GREEN, "   + "),
            Change::Modified => paint(YELLOW, "   ~ "),
            Change::Deleted => paint(RED, "   - "),
        };
        out.fitted(&mark, Style::new(), &path.to_string_lossy());
    }
    if let more @ 1.. = files.len().saturating_sub(at_most) {
        out.fitted("   ", DIM, &format!("and {more} more, which --turn lists"));
    }
}

fn lane_name(lane: Lane) -> &'static str {
    match lane {
        Lane::Main => "",
        Lane::Aborted => "aborted response",
        Lane::Abandoned => "abandoned branch",
        Lane::Subagent => "subagent",
    }
}

fn show_step(out: &mut Out, step: &Step) {
    let margin = if step.lane == Lane::Main { String::new() } else { paint(YELLOW, "  ┆ ") };
    let mark =
        if step.lane == Lane::Main { String::new() } else { paint(YELLOW, format!("[{}] ", lane_name(step.lane))) };
    let trunk = format!("{margin}{} ", paint(DIM, "│"));
    match &step.kind {
        StepKind::User { content, hidden: true } => {
            out.fitted(&format!("{trunk}{mark}{}", paint(BOLD, "hidden: ")), DIM, &content.text());
        }
        StepKind::User { content, hidden: false } => {
            let lead = format!("{trunk}{mark}{}", paint(BOLD, "user: "));
            out.wrapped([&lead, &trunk], Style::new(), text::prompt(&content.text()), TEXT_LINES);
        }
        StepKind::Compaction { summary, .. } => {
            out.wrapped([&format!("{trunk}{mark}{}", paint(YELLOW, "[compaction] ")), &trunk], DIM, &summary.text(), 2);
        }
        StepKind::Response(response) => {
            let anchor =
                if step.lane == Lane::Main { paint(CYAN.bold(), format!("turn:{} ", step.turn)) } else { mark };
            out.fitted(&format!("{margin}{anchor}"), DIM, step.id());
            show_response(out, response, &margin, &trunk);
        }
    }
}

fn show_response(out: &mut Out, response: &Response, margin: &str, trunk: &str) {
    out.wrapped([trunk; 2], DIM.italic(), &response.thinking(), THINKING_LINES);
    out.wrapped([trunk; 2], Style::new(), &response.text(), TEXT_LINES);
    for (index, call) in response.calls.iter().enumerate() {
        let is_last = index + 1 == response.calls.len();
        let branch = paint(DIM, if is_last { "└─" } else { "├─" });
        out.fitted(
            &format!("{margin}{branch} {} ", outcome_mark(call)),
            Style::new(),
            &text::call(&call.name, &call.input.value()),
        );
        if let Some(result) = call.result.as_ref().filter(|result| result.is_error) {
            out.fitted(
                &format!("{margin}{}    ", paint(DIM, if is_last { " " } else { "│" })),
                RED,
                &result.content.text(),
            );
        }
    }
}

pub(super) fn outcome_mark(call: &Call) -> String {
    match &call.result {
        None => paint(YELLOW, "?"),
        Some(result) if result.is_error => paint(RED, "✗"),
        Some(_) => paint(GREEN, "✓"),
    }
}
