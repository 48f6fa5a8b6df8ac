//! Reports for people and for CI. Every experiment and a single run become one `Report`, and each format draws that.

mod arms;
pub mod display;
mod html;
mod junit;
mod listing;
mod markdown;
mod of_run;
mod row;
mod terminal;

use hx_contract::mask::Masker;
use hx_policy::stats::Share;

pub use self::arms::{Grid, GridCell, GridRow, Plot, Point};
pub use self::listing::{Listing, Mark, Passage};
pub use self::row::Row;
use crate::error::{Error, Result};
use crate::recorded::compare::{Comparison, Diff, Expectation};
use crate::recorded::text;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// One file that works offline
    Html,
    /// For a pull-request comment
    #[value(alias = "md")]
    Markdown,
    /// A test for each rule, arm or case
    Junit,
}

/// What an experiment came to: a JSON document, a report and an exit code.
pub trait Conclusion: erased_serde::Serialize {
    fn report(&self) -> Report<'_>;
    fn exit_code(&self) -> u8;
}

erased_serde::serialize_trait_object!(Conclusion);

#[derive(Default)]
pub struct Report<'a> {
    /// The command that made it.
    pub kind: &'static str,
    pub title: String,
    pub headline: String,
    pub tone: Tone,
    /// What was found, in a plain sentence. Every format puts it first, and `next` after it.
    pub answer: String,
    /// Paragraphs, with the figures behind the answer.
    pub summary: Vec<String>,
    /// The task, the cost and whether it is complete.
    pub key_facts: Vec<(&'static str, String)>,
    pub quotes: Vec<Quote>,
    pub accounts: Vec<Account>,
    pub listings: Vec<Listing>,
    pub table: Option<Table>,
    pub plot: Option<Plot>,
    pub grid: Option<Grid>,
    pub curve: Option<Curve>,
    pub rules: &'a [Expectation],
    pub comparisons: Vec<&'a Comparison>,
    pub diff: Option<Diff<'a>>,
    pub sections: Vec<Section<'a>>,
    /// The section to look at first, if one stands out.
    pub opens_on: Option<usize>,
    /// For JUnit, beside the rules.
    pub tests: Vec<Test>,
    pub notes: Vec<String>,
    /// Commands to type next.
    pub next: Vec<String>,
    pub facts: Vec<(&'static str, String)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Tone {
    Good,
    /// Shown, and neither good nor bad.
    Neutral,
    #[default]
    Open,
    Bad,
}

pub struct Quote {
    pub caption: String,
    pub text: String,
    pub is_diff: bool,
}

/// What went wrong in one place, for a reader who has to mend it.
pub struct Account {
    pub title: String,
    pub quotes: Vec<Quote>,
    /// Shows more.
    pub command: String,
}

/// Its first column is a name.
pub struct Table<Label = &'static str> {
    pub head: Vec<Label>,
    pub rows: Vec<(Tone, Vec<String>)>,
}

/// The pass rate along the turns.
pub struct Curve {
    pub points: Vec<(u64, Share)>,
    /// The first and last turn that may be at fault.
    pub suspects: Option<[u64; 2]>,
    pub is_confirmed: bool,
    pub last_turn: u64,
}

pub struct Section<'a> {
    pub title: String,
    pub rows: Vec<Row<'a>>,
}

pub struct Test {
    pub name: String,
    pub problem: Option<Problem>,
    pub detail: String,
}

#[derive(Clone, Copy)]
pub enum Problem {
    Failed,
    /// Nothing can be concluded.
    Broken,
    Skipped,
}

impl Quote {
    pub fn of(caption: impl Into<String>, text: impl Into<String>) -> Self {
        Self { caption: caption.into(), text: text.into(), is_diff: false }
    }

    pub fn of_diff(caption: impl Into<String>, diff: &str) -> Self {
        Self { is_diff: true, ..Self::of(caption, diff) }
    }
}

impl Report<'_> {
    /// `masker` knows the secrets of this shell, which a transcript of another agent may hold.
    pub fn render(mut self, format: Format, masker: &Masker) -> Result<String> {
        // Masking comes first, since a secret that is cut short or escaped can no longer be recognised.
        let quotes = self.quotes.iter_mut().chain(self.accounts.iter_mut().flat_map(|it| &mut it.quotes));
        let passages = self.listings.iter_mut().flat_map(|it| &mut it.passages).map(|passage| &mut passage.text);
        let quotes = quotes.map(|quote| &mut quote.text).chain(passages);
        for text in quotes
            .chain(&mut self.summary)
            .chain([&mut self.answer])
            .chain(self.key_facts.iter_mut().map(|(_, fact)| fact))
        {
            *text = masker.text(text).into_owned();
        }
        let rendered = match format {
            Format::Html => html::render(&self, masker).map_err(|error| error.to_string()),
            Format::Markdown => Ok(markdown::render(&self, masker)),
            Format::Junit => junit::render(&self).map_err(|error| error.to_string()),
        };
        let page = rendered.map_err(|cause| Error::failure(format!("cannot write the report: {cause}")))?;
        Ok(text::visible_lines(&masker.text(&page)))
    }

    fn rows(&self) -> impl Iterator<Item = &Row<'_>> {
        self.sections.iter().flat_map(|section| &section.rows)
    }
}
