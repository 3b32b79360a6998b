//! What `spine verify` found, for a terminal and in Markdown.

use spine_app::Verification;
use spine_core::{
    evidence::Evidence,
    receipt_rows::{Content, Row, Span, check_row, evidence_rows},
    text::{markdown_text, one_line},
};

use crate::render::{receipt, style::tone_mark};

fn rows(found: &Verification, evidence: &Evidence) -> Vec<Row> {
    let mut rows = evidence_rows(evidence);
    for (label, tried) in [("set-up", &found.trial.setup), ("checks", &found.trial.checks)] {
        rows.extend(tried.iter().map(|tried| check_row(label, &tried.result, false)));
    }
    rows
}

pub fn terminal(found: &Verification) -> String {
    let evidence = found.trial.evidence();
    let (mark, style) = tone_mark(evidence.tone());
    let heading = format!(
        "{style}{mark} {}{style:#} · {:.7}..{:.7}",
        evidence.word().unwrap_or("none"),
        found.base,
        found.commit
    );
    receipt::with_rows(heading, &rows(found, &evidence))
}

pub fn markdown(found: &Verification) -> String {
    let evidence = found.trial.evidence();
    let (mark, word) = (evidence.tone().mark().unwrap_or('–'), evidence.word().unwrap_or("none"));
    let mut lines = vec![format!("### {mark} Spine: {word}\n\n{:.7}..{:.7}\n", found.base, found.commit)];
    for group in rows(found, &evidence).chunk_by(|row, next| row.label == next.label) {
        let items = Vec::from_iter(group.iter().map(|row| match &row.content {
            Content::Spans(spans) => markdown_text(&String::from_iter(spans.iter().map(Span::text))),
            Content::Markdown(_) | Content::Children(_) => String::new(),
        }));
        let gap = if items.len() == 1 { " " } else { "\n  - " };
        lines.push(format!("- **{}**{gap}{}", group[0].label, items.join(gap)));
    }
    lines.extend(
        found
            .trial
            .warnings
            .iter()
            .map(|warning| format!("- **warning** {}", markdown_text(&one_line(warning, 400)))),
    );
    lines.join("\n")
}
