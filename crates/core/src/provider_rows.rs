//! What a receipt says about questions, approvals, pauses and agents that took over.

use std::time::Duration;

use crate::{
    Status,
    kinds::{Handover, QuestionAsked},
    receipt::ApprovalCounts,
    row::{Detail, Row, Span, text},
    text::{counted, exposed_line, one_line, printable, some_of},
    time::brief,
    tone::Tone,
};

pub(crate) fn question_rows(question: &QuestionAsked, status: Status) -> Vec<Row> {
    let mut rows = vec![Row::spans("question", [text(printable(&question.text))])];
    let (tone, line) = match (&question.answer, &question.answered_by) {
        (Some(answer), Some(by)) => (Tone::Quiet, format!("{by} answered: {answer}")),
        _ if question.left_to_agent => {
            (Tone::Warn, "nobody could answer, so the agent used its judgement".to_owned())
        }
        _ if status.is_final() => (Tone::Warn, "it was never answered".to_owned()),
        _ if question.options.is_empty() => return rows,
        _ => (Tone::Quiet, format!("it suggests: {}", question.options.join(" / "))),
    };
    rows.push(Row::line("question", &line).toned(tone));
    let detail = if tone == Tone::Warn { Detail::Brief } else { Detail::Normal };
    rows.into_iter().map(|row| row.at(detail)).collect()
}

pub(crate) fn denial_rows(approvals: &ApprovalCounts) -> impl Iterator<Item = Row> {
    approvals.denials.iter().map(|denial| {
        Row::spans(
            "denied",
            [Span::Code(exposed_line(&denial.action)), text(format!(" by {}", one_line(&denial.by, 80)))],
        )
    })
}

pub(crate) fn handover_row(handover: &Handover) -> Row {
    let Handover { from, to, cause, tool_calls, files } = handover;
    let done = match (tool_calls, files.is_empty()) {
        (0, true) => "before any work".to_owned(),
        (calls, true) => format!("after {}, with nothing changed", counted(*calls, "tool call")),
        (calls, false) => format!("after {} and changes to {}", counted(*calls, "tool call"), some_of(files)),
    };
    Row::line("agents", &format!("{} {} {done}; {} took over", from.agent, cause.trouble(), to.agent))
        .at(Detail::Brief)
}

pub(crate) fn pause_row(paused_ms: u64) -> Option<Row> {
    let time = brief(Duration::from_millis(paused_ms));
    (paused_ms > 0).then(|| Row::line("paused", &format!("for {time}, which its time limit does not count")))
}
