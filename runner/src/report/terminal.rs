//! A report in the terminal. The verdict and the next command come first, and the evidence follows.

use anstyle::Style;
use hx_policy::stats::ALPHA;

use super::{Account, Curve, Listing, Quote, Report, Table, Tone};
use crate::recorded::compare::{Comparison, p_text};
use crate::recorded::text;
use crate::report::display::{self, BOLD, CYAN, DIM, GREEN, Out, RED, YELLOW, paint};

const LISTED: usize = 12;
const NUMBERS_WIDTH: usize = 41;
const NAME_WIDTH: usize = 48;
const PLOT_WIDTH: usize = 21;
const ACCOUNT_LINES: usize = 24;
const DIFF_LINES: usize = 30;

impl Tone {
    fn style(self) -> Style {
        match self {
            Self::Good => GREEN,
            Self::Neutral => CYAN,
            Self::Open => YELLOW,
            Self::Bad => RED,
        }
    }
}

impl Report<'_> {
    pub fn show(&self, out: &mut Out) {
        out.fitted("", self.tone.style().bold(), &format!("Verdict: {}", self.headline));
        out.paragraph(&self.answer);
        for command in &self.next {
            out.line(format!("{} {}", paint(BOLD, "Next:"), text::visible(command)));
        }
        out.line("");
        self.summary.iter().for_each(|paragraph| out.paragraph(paragraph));
        for rule in self.rules {
            let lead = if rule.held { paint(GREEN, "Rule held: ") } else { paint(RED, "Rule failed: ") };
            out.wrapped([&lead, "  "], Style::new(), &format!("{}: {}", rule.rule, rule.detail), 4);
        }
        if !self.summary.is_empty() || !self.rules.is_empty() {
            out.line("");
        }
        self.show_evidence(out);
    }

    fn show_evidence(&self, out: &mut Out) {
        if let Some(diff) = &self.diff {
            out.wrapped([""; 2], DIM, "One typical control sample against one typical patched sample:", 2);
            display::diff::show(out, diff);
            out.line("");
        }
        for comparison in &self.comparisons {
            show_behaviours(out, comparison, self.comparisons.len() > 1);
        }
        self.curve.iter().for_each(|curve| show_curve(out, curve));
        self.quotes.iter().for_each(|quote| show_quote(out, quote));
        self.accounts.iter().for_each(|account| show_account(out, account));
        self.listings.iter().for_each(|listing| show_listing(out, listing));
        self.grid.iter().for_each(|grid| show_table(out, &grid.as_table()));
        self.table.iter().for_each(|table| show_table(out, table));
        self.notes.iter().for_each(|note| out.wrapped(["· ", "  "], DIM, note, usize::MAX));
        for (label, fact) in &self.key_facts {
            out.fitted("· ", DIM, &format!("{label}: {fact}"));
        }
    }
}

fn show_behaviours(out: &mut Out, comparison: &Comparison, has_rivals: bool) {
    let varying = comparison.behaviours.iter().filter(|behaviour| behaviour.varies());
    // The noise of several arms would fill the screen.
    let varying = Vec::from_iter(varying.filter(|behaviour| !has_rivals || behaviour.is_significant()));
    let Some(longest) = varying.iter().take(LISTED).map(|it| text::width(&it.name)).max() else { return };
    if has_rivals {
        out.fitted("", BOLD, &comparison.name);
    }
    let room = longest.min(out.width.saturating_sub(NUMBERS_WIDTH + 2)).max("behaviour".len());
    let row = |mark: &str, name: &str, rates: &str, interval: &str, p: &str| {
        format!("{mark} {} {rates:^17} {interval:^14} {p:>6}", text::pad(name, room))
    };
    out.line(paint(DIM, row(" ", "behaviour", "control → patched", "95% interval", "p")));
    for behaviour in varying.iter().take(LISTED) {
        let (mark, style) = if behaviour.is_significant() { ("*", BOLD) } else { (" ", Style::new()) };
        let (rates, interval) = (behaviour.rates.shares.to_string(), text::points(behaviour.rates.interval));
        out.line(paint(style, row(mark, &behaviour.name, &rates, &interval, &p_text(behaviour.p_adjusted))));
    }
    let more =
        (varying.len() > LISTED).then(|| format!(" {} more are in --json and the report.", varying.len() - LISTED));
    out.wrapped(
        ["  "; 2],
        DIM,
        &format!("* marks a difference that chance is unlikely to explain.{}", more.unwrap_or_default()),
        usize::MAX,
    );
    out.line("");
}

fn show_curve(out: &mut Out, curve: &Curve) {
    let column = |rate: f64| (rate * (PLOT_WIDTH - 1) as f64).round() as usize;
    out.line(paint(DIM, format!("  {:<9} {:>6}  0%{:>width$}", "from", "passed", "100%", width = PLOT_WIDTH - 2)));
    for (anchor, share) in &curve.points {
        let ([low, high], rate) = (share.interval(ALPHA).map(column), column(share.rate()));
        let mark = |place: usize| match place {
            _ if place == rate => '●',
            _ if (low..=high).contains(&place) => '─',
            _ => ' ',
        };
        let plot = String::from_iter((0..PLOT_WIDTH).map(mark));
        let (style, remark) = match curve.suspects {
            Some([turn, _]) if curve.is_confirmed && turn == *anchor => (RED, "← after the turn at fault"),
            Some([first, last]) if (first..=last).contains(anchor) => (YELLOW, ""),
            _ => (Style::new(), ""),
        };
        let row = format!("  {:<9} {:>6}  {plot} {remark}", format!("turn:{anchor}"), share.to_string());
        out.line(paint(style, row.trim_end()));
    }
    out.wrapped(["  "; 2], DIM, "● is the share of samples that passed, and ─ its 95% interval.", 2);
    out.line("");
}

fn show_quote(out: &mut Out, quote: &Quote) {
    out.wrapped([""; 2], DIM, &format!("{}:", quote.caption), 3);
    let is_heading = |line: &&str| ["diff --git ", "new file mode"].iter().any(|start| line.starts_with(start));
    let lines = Vec::from_iter(quote.text.lines().filter(|line| !quote.is_diff || !is_heading(line)));
    let shown = if quote.is_diff { DIFF_LINES } else { usize::MAX };
    for line in lines.iter().take(shown) {
        let style = match line.as_bytes() {
            [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] | [b'@', ..] if quote.is_diff => DIM,
            [b'+', ..] if quote.is_diff => GREEN,
            [b'-', ..] if quote.is_diff => RED,
            _ => Style::new(),
        };
        out.line(format!("  {}", paint(style, text::visible(line))).trim_end());
    }
    if lines.len() > shown {
        out.line(paint(DIM, format!("  … {} more lines", lines.len() - shown)));
    }
    out.line("");
}

fn show_account(out: &mut Out, account: &Account) {
    out.wrapped([""; 2], RED.bold(), &account.title, 3);
    for quote in &account.quotes {
        out.line(paint(DIM, format!("  {}:", quote.caption)));
        out.wrapped(["    "; 2], Style::new(), &quote.text, ACCOUNT_LINES);
    }
    out.line(format!("  {} {}", paint(DIM, "To see that sample:"), text::visible(&account.command)));
    out.line("");
}

fn show_listing(out: &mut Out, listing: &Listing) {
    out.fitted("", BOLD, &listing.title);
    for (tone, line) in listing.as_lines(out.width) {
        let style = match tone {
            None => DIM,
            Some(Tone::Open) => Style::new(),
            Some(tone) => tone.style(),
        };
        out.line(paint(style, line.trim_end()));
    }
    out.line("");
}

fn show_table(out: &mut Out, table: &Table<&str>) {
    let width_of = |column: usize| {
        let cells = table.rows.iter().map(|(_, cells)| text::width(&text::fit(&cells[column], NAME_WIDTH)));
        cells.chain([text::width(table.head[column]).min(NAME_WIDTH)]).max().unwrap_or(0)
    };
    let widths = Vec::from_iter((0..table.head.len()).map(width_of));
    let line = |cells: &mut dyn Iterator<Item = &str>| {
        Vec::from_iter(cells.zip(&widths).map(|(cell, width)| text::pad(cell, *width))).join("  ").trim_end().to_owned()
    };
    out.line(paint(DIM, format!("  {}", line(&mut table.head.iter().copied()))));
    for (tone, cells) in &table.rows {
        let style = if *tone == Tone::Open { Style::new() } else { tone.style() };
        out.line(paint(style, format!("  {}", line(&mut cells.iter().map(String::as_str)))));
    }
    out.line("");
}
