//! Lays a receipt's rows out for a terminal.

use spine_core::{
    Receipt, Result,
    receipt::Branch,
    receipt_rows::{Content, Detail, Row, Span},
    repeats::Difference,
    text::{one_line, printable},
};
use spine_timeline::now;

use crate::render::{
    output,
    output::DIM,
    style::{modeline, status_mark, toned},
};

struct Lines(Vec<String>);

impl Lines {
    /// Only the first line gets the label. The text must be safe to print.
    fn add(&mut self, label: &str, text: &str) {
        for (index, line) in text.lines().enumerate() {
            self.0.push(
                format!("  {DIM}{:<9}{DIM:#} {line}", if index == 0 { label } else { "" })
                    .trim_end()
                    .to_owned(),
            );
        }
    }
}

pub fn print(receipt: &Receipt, json: bool) -> Result<()> {
    if json { output::json(receipt) } else { output::line(&render(receipt)) }
}

pub fn render(receipt: &Receipt) -> String {
    with_rows(modeline(receipt, now()), &receipt.rows(Detail::Full))
}

pub fn with_rows(heading: String, rows: &[Row]) -> String {
    let mut lines = Lines(vec![heading]);
    for group in rows.chunk_by(|row, next| row.label == next.label) {
        lines.add(group[0].label, &Vec::from_iter(group.iter().map(content)).join("\n"));
    }
    lines.0.join("\n")
}

fn content(row: &Row) -> String {
    match &row.content {
        Content::Spans(spans) => {
            let coloured = spans.iter().map(|span| match span {
                Span::Toned(tone, text) => toned((*tone, text.clone())),
                other => toned((row.tone, other.text())),
            });
            coloured.collect()
        }
        Content::Markdown(source) => printable(source).trim().to_owned(),
        Content::Children(children) => {
            let mut lines = Vec::new();
            draw_children(children, "", &mut lines);
            lines.join("\n")
        }
    }
}

fn draw_children(branches: &[Branch], indent: &str, lines: &mut Vec<String>) {
    for (index, child) in branches.iter().enumerate() {
        let ((mark, style), last) =
            (status_mark(child.status, child.evidence.as_ref()), index + 1 == branches.len());
        let (fork, stem) = if last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        let outcome = child.status.word(child.reason, child.evidence.as_ref());
        let (id, agent, cost) = (child.id.short(), one_line(&child.agent, 20), child.tree.spend.cost_text());
        lines.push(format!(
            "{indent}{fork}{id} {style}{mark} {outcome}{style:#} · {agent} · {cost} · {}",
            child.task
        ));
        draw_children(&child.tree.children, &format!("{indent}{stem}"), lines);
    }
}

/// Two cycles side by side.
pub fn comparison(comparison: &spine_cycles::repeats::Comparison) -> String {
    let [first, second] = comparison.ids.map(|id| id.short());
    let mut lines = Lines(vec![format!(
        "{first} → {second}{}",
        if comparison.same_failure { ": they failed the same way" } else { "" }
    )]);
    for (label, differences) in [
        ("requested", &comparison.requested),
        ("effective", &comparison.effective),
        ("outcome", &comparison.outcome),
    ] {
        if differences.is_empty() {
            lines.add(label, &format!("{DIM}the same{DIM:#}"));
        } else {
            lines.add(label, &Vec::from_iter(differences.iter().map(Difference::text)).join("\n"));
        }
    }
    lines.0.join("\n")
}
