//! Markdown for a pull-request comment. Every list is bounded, so it stays below GitHub's 65,536 characters.

use hx_contract::mask::Masker;

use super::{Report, row};
use crate::compare::{ChangeKind, Comparison, p_text};
use crate::display::text;

const LISTED: usize = 15;
const BLOCK_BYTES: usize = 6000;
/// Invisible, and enough to stop a mention, an issue reference or a link from being recognised.
const WORD_JOINER: char = '\u{2060}';

pub fn render(report: &Report, masker: &Masker) -> String {
    let mut parts = vec![format!("## {}: {}", plain(&report.title), plain(&report.headline)), plain(&report.summary)];
    parts.extend(report.comparison.and_then(|it| it.check.as_ref()).map(|check| plain(&check.sentence())));
    parts.extend(
        report.quote.iter().map(|quote| format!("{}:\n\n{}", plain(&quote.caption), block("text", &quote.text))),
    );
    parts.extend(report.comparison.into_iter().flat_map(tables));
    if let Some(diff) = report.diff.as_ref().filter(|diff| !diff.changed.is_empty()) {
        let lines = diff.changed.iter().take(4 * LISTED).flat_map(|change| {
            let before = change.before.filter(|_| change.kind != ChangeKind::Added).map(|call| ('-', call));
            before
                .into_iter()
                .chain(change.after.map(|call| ('+', call)))
                .map(|(sign, call)| format!("{sign} {}\n", row::title(call, masker)))
        });
        parts.push(folded("One typical pair", &block("diff", &lines.collect::<String>())));
    }
    if let ([row], None) = (&report.rows[..], report.comparison) {
        let decisions = row.sample.decisions();
        let lines = decisions
            .iter()
            .map(|it| format!("turn {} [{}] {}\n", it.turn, it.call.outcome(), row::title(it.call, masker)));
        parts.push(folded("Decisions", &block("text", &lines.collect::<String>())));
        parts.extend(
            Some(row.changes(masker)).filter(|it| !it.is_empty()).map(|it| folded("File changes", &block("diff", &it))),
        );
    }
    parts.push(report.notes.iter().take(LISTED).map(|note| format!("- {}\n", plain(&text::fit(note, 400)))).collect());
    parts.push(folded(
        "Details",
        &report.facts.iter().map(|(label, value)| format!("- {label}: {}\n", code(value))).collect::<String>(),
    ));
    parts.iter().map(|part| part.trim_end()).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n") + "\n"
}

fn tables(comparison: &Comparison) -> [String; 2] {
    let table = |head: &str, rows: String| {
        if rows.is_empty() {
            rows
        } else {
            format!("{head}\n|{}\n{rows}", " --- |".repeat(head.matches('|').count() - 1))
        }
    };
    let rules = comparison.expectations.iter().take(2 * LISTED);
    let rules = rules.map(|it| {
        format!("| {} | {} | {} |\n", cell(&it.rule), if it.held { "held" } else { "**failed**" }, plain(&it.detail))
    });
    let behaviours = comparison.behaviours.iter().filter(|it| it.varies()).take(LISTED).map(|it| {
        let p = if it.is_significant() { format!("**{}**", p_text(it.p_adjusted)) } else { p_text(it.p_adjusted) };
        format!("| {} | {} | {} | {p} |\n", cell(&it.name), it.rates, text::points(it.rates.interval))
    });
    [
        table("| Rule | Result | Evidence |", rules.collect()),
        table("| Behaviour | Control → patched | Shift in points (95%) | Corrected p |", behaviours.collect()),
    ]
}

/// One paragraph in which nothing is markup.
fn plain(words: &str) -> String {
    let mut escaped = String::new();
    for (index, c) in text::fit(words, 4000).chars().enumerate() {
        if "\\`*_[]<>&|~#$!".contains(c) || (index == 0 && c.is_ascii_punctuation()) {
            escaped.push('\\');
        }
        escaped.push(c);
        escaped.extend("@#".contains(c).then_some(WORD_JOINER));
    }
    escaped.replace("://", &format!(":{WORD_JOINER}//")).replace("www.", &format!("www{WORD_JOINER}."))
}

/// More backticks than `text` has in a row.
fn fence(text: &str, at_least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).max().unwrap_or(0).max(at_least))
}

fn code(words: &str) -> String {
    let words = text::fit(words, 100);
    let space = if words.contains('`') { " " } else { "" };
    format!("{0}{space}{words}{space}{0}", fence(&words, 1))
}

/// A backslash before the escaped bar would undo the escape in some renderers.
fn cell(words: &str) -> String {
    code(words).replace("\\|", &format!("\\{WORD_JOINER}|")).replace('|', "\\|")
}

fn block(language: &str, words: &str) -> String {
    let words = text::excerpt(words.trim_end(), BLOCK_BYTES);
    format!("{0}{language}\n{words}\n{0}", fence(&words, 3))
}

fn folded(title: &str, body: &str) -> String {
    if body.is_empty() {
        String::new()
    } else {
        format!("<details><summary>{title}</summary>\n\n{}\n\n</details>", body.trim_end())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        assert_eq!(
            plain("- <b>[a](http://x)\n@me #1").replace(WORD_JOINER, "^"),
            r"\- \<b\>\[a\](http:^//x) @^me \#^1"
        );
        assert_eq!(cell("a|`b`"), r"`` a\|`b` ``");
        assert_eq!(block("text", "```\n# x"), "````text\n```\n# x\n````");
    }
}
