//! Which variables are secret, and the one layer that hides their values.

use std::borrow::Cow;

use aho_corasick::{AhoCorasick, MatchKind};
use serde_json::Value;

use crate::vars::{self, Vars};

const SECRET_WORDS: [&str; 5] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "CREDENTIAL"];
/// Shorter values turn up in ordinary text, so they are masked only when listed.
const MIN_SECRET_CHARS: usize = 12;

pub fn is_secret(name: &str, vars: &Vars) -> bool {
    has_secret_word(name) || is_listed(name, vars)
}

pub fn is_long_enough(value: &str) -> bool {
    value.trim().chars().count() >= MIN_SECRET_CHARS
}

fn has_secret_word(name: &str) -> bool {
    name != vars::SECRET_VARS
        && name.split('_').any(|word| SECRET_WORDS.iter().any(|secret| word.eq_ignore_ascii_case(secret)))
}

fn is_listed(name: &str, vars: &Vars) -> bool {
    vars.list(vars::SECRET_VARS).is_some_and(|listed| listed.iter().any(|item| item == name))
}

/// Drops the login from each URL in `text`. A bare ssh user is no secret, and the URL needs it.
pub fn without_url_login(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut clean = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let authority = piece.split(|c: char| c == '/' || c.is_whitespace()).next().unwrap_or_default();
        let login = authority.rfind('@').filter(|at| !clean.ends_with("ssh") || authority[..*at].contains(':'));
        clean.push_str("://");
        clean.push_str(&piece[login.map_or(0, |at| at + 1)..]);
    }
    clean
}

/// Replaces each secret with `[masked:NAME]`.
#[derive(Debug, Clone, Default)]
pub struct Masker {
    patterns: Vec<String>,
    labels: Vec<String>,
    matcher: Option<AhoCorasick>,
}

impl Masker {
    /// Masks the secret variables of `vars`, and the `(name, value)` pairs of `more`.
    pub fn new(vars: &Vars, more: &[(String, String)]) -> Self {
        let secrets = vars
            .0
            .iter()
            .filter(|(name, value)| is_listed(name, vars) || (has_secret_word(name) && is_long_enough(value)))
            .chain(more.iter().filter(|(_, value)| is_long_enough(value)).map(|(name, value)| (name, value)));
        let mut masker = Self::default();
        for (name, value) in secrets {
            // A key file is often printed line by line, behind line numbers or a diff's signs.
            let lines = value.lines().filter(|line| is_long_enough(line));
            for form in lines.chain([value.as_str()]).map(str::trim).filter(|form| !form.is_empty()) {
                let escaped = json_escaped(form);
                for pattern in [json_escaped(&escaped), escaped, form.to_owned()] {
                    if !masker.patterns.contains(&pattern) {
                        masker.patterns.push(pattern);
                        masker.labels.push(format!("[masked:{name}]"));
                    }
                }
            }
        }
        masker.matcher = (!masker.patterns.is_empty()).then(|| {
            let mut builder = AhoCorasick::builder();
            builder.match_kind(MatchKind::LeftmostLongest).build(&masker.patterns).expect("variables are small")
        });
        masker
    }

    pub fn is_active(&self) -> bool {
        self.matcher.is_some()
    }

    pub fn finds(&self, bytes: &[u8]) -> bool {
        self.matcher.as_ref().is_some_and(|matcher| matcher.is_match(bytes))
    }

    /// How much a reader of chunks must carry over so that no secret falls between two of them.
    pub fn longest(&self) -> usize {
        self.matcher.as_ref().map_or(0, AhoCorasick::max_pattern_len)
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match &self.matcher {
            Some(matcher) if matcher.is_match(text) => Cow::Owned(matcher.replace_all(text, &self.labels)),
            _ => Cow::Borrowed(text),
        }
    }

    /// Masks the strings in `value`, and so cannot break its structure.
    pub fn json(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                if let Cow::Owned(masked) = self.text(text) {
                    *text = masked;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.json(field)),
            _ => {}
        }
    }

    /// The length of the start of `text` that can be masked now, whatever is appended later.
    pub fn settled_len(&self, text: &str) -> usize {
        let Some(matcher) = &self.matcher else { return text.len() };
        let could_grow_into_secret = |at: &usize| {
            let tail = &text[*at..];
            self.patterns.iter().any(|pattern| pattern.len() > tail.len() && pattern.starts_with(tail))
        };
        let starts = text.len().saturating_sub(self.longest())..text.len();
        let cut = starts.filter(|at| text.is_char_boundary(*at)).find(could_grow_into_secret).unwrap_or(text.len());
        matcher
            .find_iter(text)
            .find(|found| found.start() < cut && cut < found.end())
            .map_or(cut, |found| found.start())
    }
}

fn json_escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masker() -> Masker {
        let vars = Vars::from_iter([
            ("API_KEY", "abab-\"long\"-abab"),
            ("SHORT_TOKEN", "tiny"),
            ("MONKEY", "not-a-secret-at-all"),
            ("PIN", "4711"),
            (vars::SECRET_VARS, "PIN, OTHER_NAME"),
        ]);
        Masker::new(&vars, &[])
    }

    #[test]
    fn secrets_are_chosen_by_whole_word_length_and_list() {
        let text = r#"abab-"long"-abab abab-\"long\"-abab tiny not-a-secret-at-all 4711 PIN, OTHER_NAME"#;
        let expected = "[masked:API_KEY] [masked:API_KEY] tiny not-a-secret-at-all [masked:PIN] PIN, OTHER_NAME";
        assert_eq!(masker().text(text), expected);
    }

    #[test]
    fn a_stream_is_masked_wherever_it_is_split() {
        let (masker, text) = (masker(), "é abab-\"long\"-ababab 47 4711");
        for split in (0..text.len()).filter(|at| text.is_char_boundary(*at)) {
            let (now, later) = text.split_at(masker.settled_len(&text[..split]));
            assert_eq!(masker.text(now) + masker.text(later), masker.text(text), "split at {split}");
        }
    }

    #[test]
    fn logins_leave_urls() {
        assert_eq!(without_url_login("git:https://me:p@ss@host/a@v1"), "git:https://host/a@v1");
        assert_eq!(without_url_login("ssh://git@host/a and http://t@h"), "ssh://git@host/a and http://h");
    }
}
