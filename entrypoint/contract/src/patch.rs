//! `patch.md`: header lines, a line of `---`, and the text to add at the anchor.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::BadInput;

/// A patch travels in one variable, which Linux caps at 128 KiB.
pub const MAX_PATCH_BYTES: usize = 120 << 10;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// A note to the model.
    #[default]
    User,
    /// The model's own words.
    Assistant,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Patch {
    pub anchor: Option<String>,
    pub rationale: Option<String>,
    pub role: Role,
    pub text: String,
}

impl Patch {
    /// Errors start with `name`, which says where the patch came from.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, BadInput> {
        let bad = |why: String| BadInput(format!("{name}: {why}"));
        if bytes.len() > MAX_PATCH_BYTES {
            return Err(bad(format!("a patch may hold {} KiB; shorten it", MAX_PATCH_BYTES >> 10)));
        }
        let content = str::from_utf8(crate::json::strip_bom(bytes)).ok().filter(|content| !content.contains('\0'));
        let content = content.ok_or_else(|| bad("it is not UTF-8 text; save it as UTF-8".into()))?;
        let lines: Vec<&str> = content.lines().flat_map(|line| line.trim_end().split('\r')).collect();
        let is_rule = |line: &&str| line.trim() == "---";
        let mut rules = lines.iter().enumerate().filter(|(_, line)| is_rule(line)).map(|(index, _)| index);
        let first_rule = rules.next().ok_or_else(|| {
            bad("it has no `---` line; write `anchor: turn:N`, then a line of `---`, then the text".into())
        })?;
        let is_front_matter = lines[..first_rule].iter().all(|line| line.trim().is_empty());
        let header = match rules.next() {
            Some(second_rule) if is_front_matter => first_rule + 1..second_rule,
            _ => 0..first_rule,
        };

        let mut patch = Self { text: lines[header.end + 1..].join("\n").trim().to_owned(), ..Self::default() };
        for index in header {
            patch.read_header_line(lines[index].trim()).map_err(|why| bad(format!("line {}: {why}", index + 1)))?;
        }
        if patch.text.is_empty() {
            return Err(bad("there is no text after `---`; write the guidance there".into()));
        }
        Ok(patch)
    }

    fn read_header_line(&mut self, line: &str) -> Result<(), String> {
        if line.is_empty() || line.starts_with('#') {
            return Ok(());
        }
        let (key, value) = line.split_once(':').ok_or("a header line is `key: value`; the text goes after `---`")?;
        let value = unquote(value.trim());
        let given = (!value.is_empty()).then(|| value.to_owned());
        match key.trim().to_ascii_lowercase().replace('-', "_").as_str() {
            "anchor" | "anchor_uuid" if self.anchor.is_some() && self.anchor != given => {
                return Err("a second, different anchor; keep one".into());
            }
            "anchor" | "anchor_uuid" => self.anchor = given,
            "rationale" => self.rationale = given,
            "role" => {
                self.role = match value.to_ascii_lowercase().as_str() {
                    "user" | "" => Role::User,
                    "assistant" => Role::Assistant,
                    _ => return Err(format!("role is {value:?}; use user or assistant")),
                }
            }
            "block_type" => {}
            key => return Err(format!("unknown key {key:?}; the keys are anchor, rationale and role")),
        }
        Ok(())
    }
}

fn unquote(value: &str) -> &str {
    ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote)).unwrap_or(value)
}

impl fmt::Display for Patch {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let Some(anchor) = &self.anchor {
            writeln!(out, "anchor_uuid: {anchor}")?;
        }
        if let Some(rationale) = &self.rationale {
            writeln!(out, "rationale: {}", rationale.replace('\n', " "))?;
        }
        let role = if self.role == Role::User { "user" } else { "assistant" };
        writeln!(out, "role: {role}\n---\n{}", self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_a_patch_reads_the_same() {
        let expected = Patch {
            anchor: Some("turn:3".into()),
            rationale: Some("stale: config".into()),
            role: Role::User,
            text: "one\n---\ntwo".into(),
        };
        for content in [
            "anchor_uuid: turn:3\nrationale: stale: config\n---\none\n---\ntwo",
            "\u{feff}anchor: turn:3\r\nrationale: stale: config\r\n---\r\none\r\n---\r\ntwo\r\n",
            "\n---\nANCHOR_UUID : \"turn:3\" \n\n# why\nRationale: stale: config\nblock_type: text\nRole: USER\n--- \n\none\n---\ntwo\n\n",
            "anchor: turn:3\rrationale: stale: config\r---\rone\r---\rtwo",
            "anchor: turn:3 \nrationale: stale: config \n--- \none \n---\t\ntwo \n",
            &expected.to_string(),
        ] {
            assert_eq!(Patch::parse("p", content.as_bytes()).as_ref(), Ok(&expected), "{content:?}");
        }
    }

    #[test]
    fn a_malformed_patch_names_its_fault() {
        for (content, cause) in [
            (&b"just text"[..], "no `---`"),
            (b"anchor: turn:1\n---\n \n", "no text"),
            (b"anchor: turn:1\noops\n---\nx", "line 2"),
            (b"anchr: turn:1\n---\nx", "unknown key \"anchr\""),
            (b"anchor: a\nanchor_uuid: b\n---\nx", "second"),
            (b"role: system\n---\nx", "user or assistant"),
            (b"\xff\xfea\0", "UTF-8"),
        ] {
            let error = Patch::parse("p.md", content).unwrap_err().0;
            assert!(error.starts_with("p.md: ") && error.contains(cause), "{error}");
        }
    }
}
