//! Markdown for a pull-request comment. Every list is bounded, so it stays below GitHub's 65,536 characters.

use hx_contract::mask::Masker;
use hx_policy::stats::ALPHA;

use super::{Account, Curve, Listing, Report, Table, Tone, row};
use crate::recorded::compare::{ChangeKind, Comparison, Diff, Expectation, p_text};
use crate::recorded::text;
use crate::recorded::transcript::Decision;

const LISTED: usize = 15;
const PARAGRAPH_COLUMNS: usize = 2000;
const BLOCK_BYTES: usize = 6000;
/// All that is quoted, together.
const QUOTED_BYTES: usize = 12_000;
/// Each quote of an account.
const ACCOUNT_BYTES: usize = 1200;
const TABLE_ROWS: usize = 100;
const LISTINGS: usize = 5;
const LISTING_WIDTH: usize = 100;
const COMPARISONS: usize = 4;
/// Invisible, and enough to stop a mention, an issue reference or a link from being recognised.
const WORD_JOINER: char = '\u{2060}';

pub fn render(report: &Report, masker: &Masker) -> String {
    let mut parts = vec![format!("## {}: {}", plain(&report.title), plain(&report.headline))];
    parts.push(plain(&text::fit(&report.answer, PARAGRAPH_COLUMNS)));
    // Its reader has the report already.
    let next = Vec::from_iter(report.next.iter().map(String::as_str).filter(|it| !it.starts_with("hx report ")));
    if !next.is_empty() {
        parts.push(format!("Next:\n\n{}", block("sh", &next.join("\n"))));
    }
    parts.extend(report.summary.iter().take(LISTED).map(|paragraph| plain(&text::fit(paragraph, PARAGRAPH_COLUMNS))));
    parts.push(
        report
            .key_facts
            .iter()
            .map(|(label, fact)| format!("- **{label}:** {}\n", plain(&text::fit(fact, 200))))
            .collect(),
    );
    parts.extend(report.accounts.iter().map(account));
    parts.extend(report.table.iter().flat_map(named_rows));
    parts.extend(report.grid.iter().flat_map(|grid| named_rows(&grid.as_table())));
    parts.extend(report.listings.iter().take(LISTINGS).map(listing));
    parts.push(rules(report.rules));
    for quote in &report.quotes {
        let words = text::excerpt(&quote.text, QUOTED_BYTES / report.quotes.len());
        parts.push(match quote.is_diff && words.lines().count() > LISTED {
            true => folded("The change", &format!("{}:\n\n{}", plain(&quote.caption), block("diff", &words))),
            false => {
                format!("{}:\n\n{}", plain(&quote.caption), block(if quote.is_diff { "diff" } else { "text" }, &words))
            }
        });
    }
    parts.extend(report.curve.iter().map(pass_rates));
    for comparison in report.comparisons.iter().take(COMPARISONS) {
        parts.push(match behaviours(comparison) {
            table if report.comparisons.len() == 1 || table.is_empty() => table,
            table => folded("Behaviours", &format!("{}:\n\n{table}", code(&comparison.name))),
        });
    }
    parts.extend(report.diff.iter().map(|diff| typical_pair(diff, masker)));
    for row in report.rows().filter(|row| row.side == "run") {
        let decisions = row.sample.decisions();
        let line =
            |it: &Decision| format!("turn {} [{}] {}\n", it.turn, it.call.outcome(), row::title(it.call, masker));
        parts.push(folded("Decisions", &block("text", &String::from_iter(decisions.iter().map(line)))));
        let changes = Some(row.changes(masker, row::MAX_CHANGES_BYTES)).filter(|changes| !changes.is_empty());
        parts.extend(changes.map(|changes| folded("File changes", &block("diff", &changes))));
    }
    parts.push(report.notes.iter().take(LISTED).map(|note| format!("- {}\n", plain(&text::fit(note, 400)))).collect());
    let facts = report.facts.iter().map(|(label, value)| format!("- {label}: {}\n", code(value)));
    parts.push(folded("Details", &facts.collect::<String>()));
    parts.iter().map(|part| part.trim_end()).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n") + "\n"
}

/// The cells are Markdown already.
fn table(head: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows = String::from_iter(rows.map(|cells| format!("| {} |\n", cells.join(" | "))));
    if rows.is_empty() { rows } else { format!("| {} |\n|{}\n{rows}", head.join(" | "), " --- |".repeat(head.len())) }
}

fn account(account: &Account) -> String {
    let quotes = account.quotes.iter().map(|quote| {
        format!("{}:\n\n{}\n\n", plain(&quote.caption), block("text", &text::excerpt(&quote.text, ACCOUNT_BYTES)))
    });
    format!("### {}\n\n{}", plain(&text::fit(&account.title, 300)), String::from_iter(quotes))
}

fn listing(listing: &Listing) -> String {
    let lines = Vec::from_iter(listing.as_lines(LISTING_WIDTH).into_iter().map(|(_, line)| line));
    format!("{}:\n\n{}", code(&listing.title), block("text", &lines.join("\n")))
}

/// Of many rows, only those that show something stay in sight.
fn named_rows(Table { head, rows }: &Table<&str>) -> [String; 2] {
    let labels = Vec::from_iter(head.iter().map(|label| plain(&text::fit(label, 60))));
    let head = &Vec::from_iter(labels.iter().map(String::as_str));
    let line = |(tone, cells): &(Tone, Vec<String>)| {
        let rest = cells[1..].iter().map(|words| plain(&text::fit(words, 60)));
        let rest =
            rest.map(|words| if *tone == Tone::Bad && !words.is_empty() { format!("**{words}**") } else { words });
        Vec::from_iter([cell(&cells[0])].into_iter().chain(rest))
    };
    let (shown, quiet): (Vec<_>, Vec<_>) =
        rows.iter().partition(|(tone, _)| *tone != Tone::Open || rows.len() <= LISTED / 2);
    let more = match quiet.len() {
        count if count > TABLE_ROWS / 2 => format!("{} of {count} more", TABLE_ROWS / 2),
        count => format!("{count} more"),
    };
    let [shown, quiet] = [shown, quiet].map(|rows| table(head, rows.into_iter().take(TABLE_ROWS / 2).map(line)));
    [shown, folded(&more, &quiet)]
}

fn rules(rules: &[Expectation]) -> String {
    let line = |it: &Expectation| {
        vec![cell(&it.rule), if it.held { "held" } else { "**failed**" }.into(), plain(&text::fit(&it.detail, 300))]
    };
    table(&["Rule", "Result", "Evidence"], rules.iter().take(2 * LISTED).map(line))
}

fn behaviours(comparison: &Comparison) -> String {
    let rows = comparison.behaviours.iter().filter(|it| it.varies()).take(LISTED).map(|it| {
        let p = if it.is_significant() { format!("**{}**", p_text(it.p_adjusted)) } else { p_text(it.p_adjusted) };
        vec![cell(&it.name), it.rates.shares.to_string(), text::points(it.rates.interval), p]
    });
    table(&["Behaviour", "Control → patched", "Change in percentage points (95% interval)", "Adjusted p"], rows)
}

fn pass_rates(curve: &Curve) -> String {
    let rows = curve.points.iter().take(TABLE_ROWS).map(|(anchor, share)| {
        let [low, high] = share.interval(ALPHA).map(|end| 100.0 * end);
        vec![format!("turn:{anchor}"), share.to_string(), format!("{low:.0}% to {high:.0}%")]
    });
    folded("The pass rate from each turn", &table(&["From", "Passed", "95% interval"], rows))
}

fn typical_pair(diff: &Diff, masker: &Masker) -> String {
    let mut lines = String::new();
    for change in diff.changed.iter().take(4 * LISTED) {
        let before = change.before.filter(|_| change.kind != ChangeKind::Added).map(|call| ('-', call));
        for (sign, call) in before.into_iter().chain(change.after.map(|call| ('+', call))) {
            lines += &format!("{sign} {}\n", row::title(call, masker));
        }
    }
    if lines.is_empty() { lines } else { folded("A typical sample of each arm, compared", &block("diff", &lines)) }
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
