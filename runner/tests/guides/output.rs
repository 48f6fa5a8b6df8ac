//! Holds what a page shows against what a command printed.

use std::sync::LazyLock;

use regex::Regex;

/// What differs from one time to the next, and what takes its place.
static MASKS: LazyLock<[(Regex, &str); 5]> = LazyLock::new(|| {
    let masks = [
        (r"(^|[\s(`'])~?/[^\s`']*[^\s`'.,:)]", "${1}PATH"),
        (r"\b[0-9a-f]{7,}(-[0-9a-f]{4,})*\b", "N"),
        (r"([=<] )?[-+]?\d+([.,]\d+)*", "N"),
        // The bar of an interval.
        (r"[─●]", ""),
        // Longer numbers move the columns, and the places where a line is wrapped.
        (r"\s+", " "),
    ];
    masks.map(|(pattern, mask)| (Regex::new(pattern).unwrap(), mask))
});

fn masked(text: &str) -> String {
    MASKS.iter().fold(text.to_owned(), |text, (pattern, mask)| pattern.replace_all(&text, *mask).into_owned())
}

/// The shown lines that were not printed, or not in that order.
pub fn missing<'a>(shown: &'a [String], printed: &str) -> Vec<&'a str> {
    let printed = masked(printed);
    let mut rest = printed.as_str();
    let mut missing = Vec::new();
    for line in shown {
        let after = masked(line).split('…').try_fold(rest, |rest, part| Some(rest.split_once(part.trim())?.1));
        match after {
            Some(after) => rest = after,
            None => missing.push(line.as_str()),
        }
    }
    missing
}

#[test]
fn only_ids_numbers_paths_and_spaces_may_differ() {
    let printed = "Run 0a1b2c3d is in /tmp/x/runs.\nWorse: 10/10 →\n0/10 (p < 0.001)\nSpent $1.50";
    let shown = ["Run ffee0011 is in /home/you/.hx.", "…", "Worse:  6/6 → 0/6 (p = 0.02)", "Spent …"].map(String::from);
    assert_eq!(missing(&shown, printed), [""; 0]);
    let wrong = ["Better: 6/6", "Spent $2", "Worse: 6/6"].map(String::from);
    assert_eq!(missing(&wrong, printed), ["Better: 6/6", "Worse: 6/6"]);
}
