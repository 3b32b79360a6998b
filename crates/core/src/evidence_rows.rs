//! What a receipt says about checks and their grade.

use std::time::Duration;

use crate::{
    evidence::Evidence,
    grade::{Experiment, Grade},
    kinds::CheckResult,
    row::{Detail, Row, Span, text},
    text::{one_line, some_of},
    time::brief,
    tone::Tone,
};

/// `should_be_confined` is whether the cycle asked for a sandbox.
pub fn check_row(label: &'static str, result: &CheckResult, should_be_confined: bool) -> Row {
    let (tone, mark) = if result.passed { (Tone::Good, "✓") } else { (Tone::Bad, "✗") };
    let end = match result.exit_code {
        Some(0) => String::new(),
        Some(code) => format!(", exit {code}"),
        None => ", stopped".to_owned(),
    };
    let unconfined = should_be_confined && result.enforced_by.is_none();
    let confinement = if unconfined { ", outside the sandbox" } else { "" };
    let took = brief(Duration::from_millis(result.duration_ms));
    Row::spans(
        label,
        [
            Span::Toned(tone, mark.to_owned()),
            text(" "),
            Span::Code(one_line(&result.command, 200)),
            Span::Toned(Tone::Quiet, format!(" ({took}{end}{confinement})")),
        ],
    )
}

pub fn evidence_rows(evidence: &Evidence) -> Vec<Row> {
    let tone = if evidence.tone() == Tone::Good { Tone::Plain } else { evidence.tone() };
    let detail = if evidence.grade == Grade::None { Detail::Normal } else { Detail::Brief };
    let mut rows = vec![
        Row::spans("evidence", [Span::Message(one_line(&evidence.why, 400))]).toned(tone).at(detail).urgent(),
    ];
    let tests = &evidence.tests;
    for (what, names) in
        [("broken", &tests.broken), ("vanished", &tests.vanished), ("newly skipped", &tests.skipped)]
    {
        if names.len() > 1 {
            rows.push(Row::line("evidence", &format!("{what}: {}", some_of(names))).urgent());
        }
    }
    if !evidence.guarded.is_empty() {
        let paths = Vec::from_iter(evidence.guarded.iter().map(|file| file.path.clone()));
        rows.push(Row::spans("guarded", [Span::Message(some_of(&paths))]));
    }
    let hidden = evidence.experiments.iter().filter(|run| run.kind == Experiment::Hidden);
    rows.extend(hidden.map(|run| check_row("hidden", &run.result, false)));
    rows
}
