//! Data to standard output; progress and errors to standard error. A closed pipe is not an error.

use std::{
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering},
};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use spine_core::{Context, Error, Result, text::printable};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

static CLOSED: AtomicBool = AtomicBool::new(false);

/// Whether the reader of standard output has gone, so that a stream can end.
pub fn closed() -> bool {
    CLOSED.load(Ordering::Relaxed)
}

/// Styles are dropped where they are not wanted. Outside text must already be [`printable`].
pub fn line(text: &str) -> Result<()> {
    written(writeln!(anstream::stdout().lock(), "{text}"))
}

/// Exactly these bytes.
pub fn verbatim(text: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    written(stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()))
}

pub fn json(value: &impl Serialize) -> Result<()> {
    verbatim(inert(serde_json::to_string_pretty(value).context("cannot encode JSON")? + "\n"))
}

pub fn json_line(value: &impl Serialize) -> Result<()> {
    verbatim(inert(serde_json::to_string(value).context("cannot encode JSON")? + "\n"))
}

/// JSON allows C1 controls unescaped, and some terminals obey them.
fn inert(json: String) -> String {
    let is_c1 = |c: char| ('\u{7f}'..='\u{9f}').contains(&c);
    if !json.contains(is_c1) {
        return json;
    }
    json.chars().map(|c| if is_c1(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() }).collect()
}

fn written(result: io::Result<()>) -> Result<()> {
    match result {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => {
            CLOSED.store(true, Ordering::Relaxed);
            Ok(())
        }
        result => result.context("cannot write to standard output"),
    }
}

/// A line on standard error. If that is gone, there is nobody to tell.
pub fn aside(text: &str) {
    writeln!(anstream::stderr().lock(), "{text}").ok();
}

pub fn warning(text: &str) {
    aside(&format!("{YELLOW}warning:{YELLOW:#} {}", printable(text)));
}

pub fn error_text(error: &Error) -> String {
    let style = RED.bold();
    format!("{style}error:{style:#} {}", printable(&error.to_string()))
}

pub fn error(error: &Error) {
    aside(&error_text(error));
}
