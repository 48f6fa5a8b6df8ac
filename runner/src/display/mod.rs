//! What hx shows in a terminal. Text from transcripts, models and tools passes through `text` on its way.

pub mod diff;
pub mod live;
pub mod log;
mod out;
pub mod runs;
pub mod text;
pub mod tree;
pub mod turn;
pub mod verdict;

pub use out::{Out, print_bytes, print_json};

use anstyle::{AnsiColor, Style};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

pub fn paint(style: Style, text: impl std::fmt::Display) -> String {
    format!("{style}{text}{style:#}")
}
