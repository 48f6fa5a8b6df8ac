//! Standard error: warnings, progress and the one status line, which steps aside for other output.

use std::fmt::Debug;
use std::io::Write;
use std::sync::Mutex;

use indicatif::{ProgressBar, ProgressStyle};
use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::{BOLD, DIM, RED, YELLOW, paint};
use crate::error::Error;
use crate::recorded::text;

static STATUS: Mutex<Option<ProgressBar>> = Mutex::new(None);

pub fn install() {
    let level = std::env::var("HX_LOG").ok().and_then(|level| level.trim().parse().ok()).unwrap_or(Level::INFO);
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(ToStderr(level)));
}

struct ToStderr(Level);

impl<S: Subscriber> Layer<S> for ToStderr {
    /// bollard and kube log whole requests, secrets included, so no level lets another crate through.
    fn enabled(&self, metadata: &Metadata, _: Context<S>) -> bool {
        metadata.target().starts_with("hx::") && *metadata.level() <= self.0
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let label = match *event.metadata().level() {
            Level::ERROR | Level::WARN => paint(YELLOW, "warning: "),
            Level::INFO => String::new(),
            _ => paint(DIM, "debug: "),
        };
        event.record(&mut |_: &Field, message: &dyn Debug| print(&label, &format!("{message:?}")));
    }
}

fn print(label: &str, message: &str) {
    let line = format!("{label}{}\n", text::visible(message));
    above_status(|| drop(anstream::stderr().write_all(line.as_bytes())));
}

pub fn print_error(error: &Error) {
    print(&paint(RED.bold(), "error: "), &error.message);
    error.hint.iter().for_each(|hint| print(&paint(BOLD, " next: "), hint));
}

pub fn above_status(print: impl FnOnce()) {
    match STATUS.lock().ok().and_then(|status| status.clone()) {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

/// The last line of a terminal, until it is dropped. In a pipe it shows nothing.
pub struct Status(ProgressBar);

impl Status {
    pub fn line() -> Self {
        Self::new(ProgressBar::no_length(), "{wide_msg:.dim}")
    }

    pub fn bar(length: usize) -> Self {
        Self::new(ProgressBar::new(length as u64), "{bar:24} {pos}/{len} samples · {wide_msg}")
    }

    fn new(bar: ProgressBar, template: &str) -> Self {
        bar.set_style(ProgressStyle::with_template(template).expect("the templates are fixed"));
        let _ = STATUS.lock().map(|mut status| *status = Some(bar.clone()));
        Self(bar)
    }

    pub fn is_shown(&self) -> bool {
        !self.0.is_hidden()
    }

    pub fn set_length(&self, length: usize) {
        self.0.set_length(length as u64);
    }

    pub fn set(&self, position: usize, message: String) {
        self.0.set_position(position as u64);
        self.0.set_message(message);
    }
}

impl Drop for Status {
    fn drop(&mut self) {
        self.0.finish_and_clear();
        let _ = STATUS.lock().map(|mut status| *status = None);
    }
}
