//! The marks, colours and one-line forms that every view shares.

use anstyle::Style;
use jiff::tz::TimeZone;
use spine_core::{
    Receipt, Status, Time, event_summary::EventSummary, evidence::Evidence, text::one_line, tone::Tone,
};

use crate::render::output::{CYAN, DIM, GREEN, RED, YELLOW};

pub fn status_mark(status: Status, evidence: Option<&Evidence>) -> (char, Style) {
    let style = match status {
        _ if status.needs_a_look(evidence) => YELLOW,
        Status::Queued | Status::Imported => DIM,
        Status::Running => CYAN,
        Status::Waiting | Status::Cancelled => YELLOW,
        Status::Completed => GREEN,
        Status::Failed => RED,
    };
    (status.mark_with(evidence), style)
}

/// Status, agent, model and effort, sandbox, time, tokens and dollars.
pub fn modeline(receipt: &Receipt, now: Time) -> String {
    let (mark, style) = if receipt.has_unsettled_children() {
        (receipt.mark(), YELLOW)
    } else {
        status_mark(receipt.status, receipt.evidence.as_ref())
    };
    let parts = [
        Some(receipt.agent.clone()),
        receipt.model_text(),
        (receipt.status != Status::Imported).then(|| receipt.sandbox_text().to_owned()),
        Some(receipt.figures(now)),
    ];
    let parts = one_line(&parts.into_iter().flatten().collect::<Vec<_>>().join(" · "), 200);
    format!("{style}{mark} {}{style:#} · {parts}", receipt.verdict())
}

pub fn tone_mark(tone: Tone) -> (char, Style) {
    let style = match tone {
        Tone::Quiet | Tone::Plain => DIM,
        Tone::Good => GREEN,
        Tone::Warn => YELLOW,
        Tone::Bad => RED,
    };
    (tone.mark().unwrap_or(' '), style)
}

pub fn toned((tone, text): (Tone, String)) -> String {
    let (_, style) = tone_mark(tone);
    if tone == Tone::Plain { text } else { format!("{style}{text}{style:#}") }
}

pub fn step(summary: &EventSummary) -> String {
    let (mark, style) = tone_mark(summary.tone);
    format!("{style}{mark} {:<9}{style:#} {}", summary.label, summary.text)
}

pub fn local(time: Time, format: &str) -> String {
    time.local(&TimeZone::system(), format)
}

/// Cuts a line to the width of the terminal, if it is going to one.
pub fn fit(line: &str, terminal: &console::Term) -> String {
    match terminal.size_checked() {
        Some((_, width)) => console::truncate_str(line, width.into(), "…").into_owned(),
        None => line.to_owned(),
    }
}
