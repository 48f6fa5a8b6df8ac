//! Which of the files that the cases' agents load are trimmed, and what their parts are.

use std::collections::BTreeSet;

use hx_contract::instructions::paths::{folder_of, is_within, paths_in, resolve, text_in};
use hx_contract::instructions::{FileKind, Loaded, LoadedFile, imported_by};
use hx_contract::overlay::Edits;

use super::parts::{Part, Parts};
use super::rules::{Lines, Outline, split_lines};
use crate::error::{Error, Result};

const MAX_PARTS: usize = 5000;

/// `paths` are from the repository's top. With none, it is all that the agents load at their start.
pub(super) fn parts_of(files: &Edits, loaded: &[Loaded], paths: &[String], keep: &[String]) -> Result<Parts> {
    let mut chosen = Vec::new();
    if paths.is_empty() {
        chosen.extend(loaded.iter().flat_map(|it| it.at_start.iter().chain(it.skill_pages())));
    }
    for path in paths {
        chosen.extend(named_by(path, loaded)?);
    }
    let mut seen = BTreeSet::new();
    chosen.retain(|file| seen.insert(&file.path));

    let mut splitter = Splitter { files, keep, used: BTreeSet::new(), parts: Parts::default() };
    let skill_folders = loaded.iter().flat_map(Loaded::skill_pages).map(|page| real_folder(files, page));
    let skill_folders = BTreeSet::from_iter(skill_folders);
    for file in chosen {
        let text = text_in(files, &file.path)
            .ok_or_else(|| Error::usage(format!("{} is not UTF-8 text", file.path)).hint("save it as UTF-8"))?;
        if file.kind == FileKind::SkillPage {
            splitter.add_skill(file, text, &skill_folders);
        } else {
            splitter.add_page(&file.path, text);
        }
    }
    splitter.finish()
}

fn named_by<'a>(path: &str, loaded: &'a [Loaded]) -> Result<Vec<&'a LoadedFile>> {
    let all = loaded.iter().flat_map(|it| {
        let pages = it.on_demand.iter().filter(|file| file.path.ends_with(".md"));
        it.at_start.iter().chain(&it.on_entry).chain(pages).chain(it.skill_pages())
    });
    let named = Vec::from_iter(all.filter(|file| is_within(&file.path, path) || is_within(&file.found_at, path)));
    if named.is_empty() {
        return Err(Error::usage(format!("no case's agent loads {path}, so the cases cannot test it"))
            .hint("name an instruction file or the folder of a skill; `hx trim --dry-run` lists the usual ones"));
    }
    Ok(named)
}

fn real_folder(files: &Edits, page: &LoadedFile) -> String {
    let folder = folder_of(&page.found_at);
    resolve(files, folder).unwrap_or_else(|| folder.to_owned())
}

/// So that `--keep` finds a rule across a line's end, and in any letter case.
fn normal(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ").to_lowercase()
}

struct Splitter<'a> {
    files: &'a Edits,
    keep: &'a [String],
    /// Those of `keep` that have named a part.
    used: BTreeSet<&'a String>,
    parts: Parts,
}

impl Splitter<'_> {
    fn is_to_keep(&mut self, text: &str) -> bool {
        let text = normal(text);
        let wishes = Vec::from_iter(self.keep.iter().filter(|wish| text.contains(&normal(wish))));
        self.used.extend(&wishes);
        !wishes.is_empty()
    }

    fn add_page(&mut self, path: &str, text: &str) {
        let (lines, Outline { rules, headings }) = (split_lines(text).1, Outline::of(text));
        let part = |own: &Lines| {
            let text = lines[own.clone()].concat().replace("\r\n", "\n").trim_end().to_owned();
            Part { path: path.to_owned(), lines: own.clone(), text, files: Vec::new() }
        };
        // To keep a heading is to keep its section.
        let mut in_kept_sections = BTreeSet::new();
        for heading in &headings {
            if self.is_to_keep(&part(&heading.lines).text) {
                in_kept_sections.extend(heading.rules.clone());
            }
        }
        let (known, mut numbers) = (paths_in(self.files), Vec::new());
        for (place, rule) in rules.iter().map(part).enumerate() {
            // The file that it imports has parts of its own, which would all go with it.
            let is_an_import = !imported_by(path, &rule.text, &known).is_empty();
            if self.is_to_keep(&rule.text) || in_kept_sections.contains(&place) || is_an_import {
                numbers.push(None);
                self.parts.kept.push(rule);
            } else {
                numbers.push(Some(self.parts.tested.len()));
                self.parts.tested.push(rule);
            }
        }
        for heading in headings {
            if let Some(below) = numbers[heading.rules].iter().copied().collect() {
                self.parts.headings.push((part(&heading.lines), below));
            }
        }
        self.parts.pages.push((path.to_owned(), text.to_owned()));
    }

    fn add_skill(&mut self, page: &LoadedFile, text: &str, skill_folders: &BTreeSet<String>) {
        let folder = real_folder(self.files, page);
        let nested = Vec::from_iter(skill_folders.iter().filter(|it| **it != folder && is_within(it, &folder)));
        let is_its_own = |path: &str| is_within(path, &folder) && !nested.iter().any(|other| is_within(path, other));
        let mut files = paths_in(self.files);
        files.retain(|path| is_its_own(path) || resolve(self.files, path).is_some_and(|real| is_its_own(&real)));

        let lines = Vec::from_iter(split_lines(text).1.into_iter().map(str::trim_end));
        let front_matter = lines.iter().skip(1).take_while(|line| **line != "---").copied();
        let part = Part {
            path: page.path.clone(),
            lines: 0..lines.len().max(1),
            text: if lines.first() == Some(&"---") { Vec::from_iter(front_matter).join("\n") } else { String::new() },
            files: files.into_iter().map(str::to_owned).collect(),
        };
        if self.is_to_keep(&format!("{} {}", page.found_at, part.text)) {
            self.parts.kept.push(part);
        } else {
            self.parts.tested.push(part);
        }
    }

    fn finish(self) -> Result<Parts> {
        if let Some(wish) = self.keep.iter().find(|wish| !self.used.contains(wish)) {
            return Err(Error::usage(format!("--keep {wish:?} is in no rule, heading or skill"))
                .hint("give some words of it as they stand there; `hx trim --dry-run` lists the parts"));
        }
        match self.parts.tested.len() {
            0 => Err(Error::usage(
                "there is nothing to trim: the cases' agents load no rule or skill that could be removed",
            )
            .hint("hx trims AGENTS.md, CLAUDE.md, what they import, and the repository's skills")),
            count if count > MAX_PARTS => {
                Err(Error::usage(format!("the instructions have {count} parts, and a trim takes up to {MAX_PARTS}"))
                    .hint("name some of the files"))
            }
            _ => Ok(self.parts),
        }
    }
}

#[cfg(test)]
mod tests {
    use hx_contract::agent::Agent;
    use hx_contract::instructions::AgentPlace;
    use hx_contract::overlay::Entry;
    use hx_contract::settings::Settings;

    use super::super::parts::without;
    use super::*;

    const PAGE: &str =
        "\u{feff}Be brief.\r\n@more.md\r\n\r\n## Style\r\n- Tabs\r\n- Short\r\n  names\r\n\r\n## Risks\r\n- Never push";

    fn files() -> Edits {
        let text = |text: &str| Some(Entry::text_file(text.into()));
        let files = [
            ("CLAUDE.md", text(PAGE)),
            ("more.md", text("Use pnpm.\n")),
            ("web/CLAUDE.md", text("Use React.\n")),
            (".claude/skills/ship", Some(Entry::Link { target: "../../tools/ship".into() })),
            ("tools/ship/SKILL.md", text("---\nname: ship\n---\nRun it.\n")),
            ("tools/ship/run.sh", text("true\n")),
        ];
        files.map(|(path, entry)| (path.to_owned(), entry)).into()
    }

    fn split(paths: &[&str], keep: &[&str]) -> Result<Parts> {
        let loaded = Loaded::new(&files(), &AgentPlace::of(&Settings { agent: Agent::Claude, ..Settings::default() }));
        let owned = |texts: &[&str]| Vec::from_iter(texts.iter().map(|text| (*text).to_owned()));
        parts_of(&files(), &[loaded], &owned(paths), &owned(keep))
    }

    fn texts(parts: &[Part]) -> Vec<&str> {
        parts.iter().map(|part| part.text.as_str()).collect()
    }

    #[test]
    fn parts_go_and_every_other_byte_stays() {
        let parts = split(&[], &[]).unwrap();
        let all = ["Be brief.", "- Tabs", "- Short\n  names", "- Never push", "Use pnpm.", "name: ship"];
        assert_eq!(texts(&parts.tested), all);
        let left = |numbers: &[usize]| without(&files(), &parts.with_headings(numbers))[1].clone();
        let page = |numbers: &[usize]| text_in(&left(numbers), "CLAUDE.md").unwrap().to_owned();
        assert_eq!(page(&[0, 1]), PAGE.replace("Be brief.\r\n", "").replace("- Tabs\r\n", ""));
        assert_eq!(page(&[1, 2]), "\u{feff}Be brief.\r\n@more.md\r\n\r\n\r\n## Risks\r\n- Never push");
        let gone = [".claude/skills/ship", "tools/ship/SKILL.md", "tools/ship/run.sh"];
        assert_eq!(left(&[5]), gone.map(|path| (path.to_owned(), None)).into());
    }

    #[test]
    fn the_user_chooses_files_and_keeps_rules_or_sections() {
        let kept = split(&["CLAUDE.md"], &["SHORT names", "risks"]).unwrap();
        assert_eq!(texts(&kept.kept), ["@more.md", "- Short\n  names", "- Never push"]);
        assert!(kept.headings.is_empty());
        assert_eq!(texts(&split(&["web", ".claude/skills/ship"], &[]).unwrap().tested), ["Use React.", "name: ship"]);
        assert!(split(&["README.md"], &[]).unwrap_err().message.contains("no case's agent loads README.md"));
        assert!(split(&[], &["nevre"]).unwrap_err().message.contains("nevre"));
    }
}
