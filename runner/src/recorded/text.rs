//! Makes any text safe to show, and words for numbers and calls.

use serde_json::Value;
use unicode_width::UnicodeWidthChar;

use crate::recorded::transcript::{Action, dialect};

pub use textwrap::core::display_width as width;

/// The argument that says most about a call, in order of preference.
const MAIN_ARGUMENTS: [&str; 10] =
    ["command", "cmd", "pattern", "path", "file_path", "notebook_path", "url", "query", "description", "status"];

/// A stand-in for each character that would act on a terminal or reorder the text around it.
fn harmless(c: char) -> char {
    match c {
        '\t' | '\n' | '\r' | '\u{2028}' | '\u{2029}' => ' ',
        '\0'..' ' => char::from_u32(0x2400 + u32::from(c)).unwrap_or('\u{fffd}'),
        '\u{7f}'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => '\u{fffd}',
        _ => c,
    }
}

pub fn visible(text: &str) -> String {
    text.chars().map(harmless).collect()
}

/// Keeps the lines and tabs.
pub fn visible_lines(text: &str) -> String {
    text.replace("\r\n", "\n").chars().map(|c| if matches!(c, '\n' | '\t') { c } else { harmless(c) }).collect()
}

/// One line of at most `columns`, with runs of white space joined.
pub fn fit(text: &str, columns: usize) -> String {
    let words = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let (mut line, mut used, mut room_for_ellipsis) = (String::new(), 0, 0);
    // Combining marks have no width, so the count of characters needs a bound of its own.
    for c in words.map(harmless).take(columns.saturating_mul(8) + 8) {
        used += c.width().unwrap_or(0);
        if used > columns {
            line.truncate(room_for_ellipsis);
            return line + "…";
        }
        line.push(c);
        room_for_ellipsis = if used < columns { line.len() } else { room_for_ellipsis };
    }
    line
}

/// Blank lines are dropped.
pub fn wrap(text: &str, columns: usize, max_lines: usize) -> Vec<String> {
    let columns = columns.max(2);
    let enough = columns.saturating_mul(max_lines.saturating_add(1)).min(text.len());
    let wrap_line = |line: &str| {
        Vec::from_iter(textwrap::wrap(&fit(line, enough), wrapping(columns)).into_iter().map(String::from))
    };
    let mut all = text.lines().filter(|line| !line.trim().is_empty()).flat_map(wrap_line);
    let mut lines: Vec<String> = all.by_ref().take(max_lines).collect();
    if let (Some(last), Some(_)) = (lines.last_mut(), all.next()) {
        *last = fit(&format!("{last} …"), columns);
    }
    lines
}

/// Flags such as `--max-cost` must stay in one piece.
pub fn wrapping<'a>(columns: usize) -> textwrap::Options<'a> {
    textwrap::Options::new(columns).word_splitter(textwrap::WordSplitter::NoHyphenation)
}

pub fn pad(text: &str, columns: usize) -> String {
    let text = fit(text, columns);
    format!("{text}{}", " ".repeat(columns.saturating_sub(width(&text))))
}

/// The start of `text`, with a note of how much is left out.
pub fn excerpt(text: &str, max_bytes: usize) -> String {
    let (start, rest) = text.split_at(text.floor_char_boundary(max_bytes));
    visible_lines(start) + &if rest.is_empty() { String::new() } else { format!("\n… {} more bytes", rest.len()) }
}

/// At least one, and only whole ones, since a secret that is cut in two can no longer be masked.
pub fn last_lines(text: &str, max_lines: usize, max_bytes: usize) -> &str {
    let text = text.trim_end();
    let starts = text.rmatch_indices('\n').map(|(place, _)| place + 1).chain([0]).take(max_lines);
    let fitting = starts.enumerate().take_while(|(nth, start)| *nth == 0 || text.len() - start <= max_bytes);
    &text[fitting.last().map_or(0, |(_, start)| start)..]
}

pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A call as its tool and its main argument. It is not yet safe to show.
pub fn call(name: &str, input: &Value) -> String {
    let main = MAIN_ARGUMENTS.iter().find_map(|key| input[key].as_str().map(str::to_owned));
    let main = main.or_else(|| subjects(name, input));
    let is_empty = input.is_null() || input.as_object().is_some_and(serde_json::Map::is_empty);
    format!("{name} {}", main.unwrap_or_else(|| if is_empty { String::new() } else { plain(input) }))
}

/// The commands and files inside an argument such as a script or a patch.
fn subjects(name: &str, input: &Value) -> Option<String> {
    let subject = |action| match action {
        Action::Run { script: subject, .. } | Action::Edit(subject) | Action::Remove(subject) => Some(subject),
        _ => None,
    };
    let found = Vec::from_iter(Action::of_tool(name, input, &[]).into_iter().filter_map(subject));
    (!found.is_empty()).then(|| found.join(" · "))
}

/// The user's own words in a prompt, without what an agent wrapped them in.
pub fn prompt(text: &str) -> &str {
    dialect::all().find_map(|dialect| dialect.words_after_skill(text)).map_or(text, |words| {
        // hx starts its skill with this verb.
        words.strip_prefix("go ").unwrap_or(words)
    })
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// As `12k tokens`, with the dollars if the model has a price.
pub fn spending(tokens: u64, cost_usd: f64) -> String {
    let tokens = match tokens {
        0..1000 => tokens.to_string(),
        1000..1_000_000 => format!("{}k", tokens / 1000),
        _ => format!("{:.1}M", tokens as f64 / 1e6),
    };
    match cost_usd {
        0.01.. => format!("{tokens} tokens · ${cost_usd:.2}"),
        _ if cost_usd > 0.0 => format!("{tokens} tokens · ${cost_usd:.4}"),
        _ => format!("{tokens} tokens"),
    }
}

pub fn clock(seconds: u64) -> String {
    match seconds / 3600 {
        0 => format!("{}:{:02}", seconds / 60, seconds % 60),
        hours => format!("{hours}:{:02}:{:02}", seconds / 60 % 60, seconds % 60),
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// An interval for a difference of rates, in percentage points.
pub fn points([low, high]: [f64; 2]) -> String {
    format!("{:+.0} to {:+.0}", 100.0 * low, 100.0 * high)
}

/// A few doubts about a fork are told as they are. Of many, one stands for all, and `place` has the rest.
pub fn doubts_in_brief(doubts: &[String], place: &str) -> Vec<String> {
    match doubts {
        [first, _, _, _, ..] => vec![format!(
            "Samples may not start exactly as the session was, for several reasons that {place} lists. The first is: {first}"
        )],
        few => few.to_vec(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_fits_its_columns() {
        assert_eq!(fit(" a\n\tb  c ", 5), "a b c");
        assert_eq!(fit("abcdef", 5), "abcd…");
        assert_eq!(fit("修复配置文件", 6), "修复…");
        assert_eq!(wrap("修复配置文件\n\nand more of it", 8, 3), ["修复配置", "文件", "and mor…"]);
    }

    #[test]
    fn the_end_of_a_text_is_whole_lines() {
        let ends = ["a\nb\nc\n", "too long\nend", "a\ntoo long", "one", "\n"].map(|text| last_lines(text, 2, 5));
        assert_eq!(ends, ["b\nc", "end", "too long", "one", ""]);
    }

    #[test]
    fn a_script_is_shown_by_its_commands() {
        let script = "await tools.exec_command({cmd: 'ls'}); await tools.exec_command({cmd: 'pytest'})";
        assert_eq!(call("exec", &serde_json::json!({"input": script})), "exec ls · pytest");
        assert_eq!(call("exec", &"text(1)".into()), "exec text(1)");
    }

    #[test]
    fn nothing_acts_on_the_terminal() {
        assert_eq!(visible("\x1b]0;x\x07\u{9b}\u{202e}\r"), "␛]0;x␇\u{fffd}\u{fffd} ");
    }
}
