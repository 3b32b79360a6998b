//! A receipt, for reading.

use spine_core::{
    Receipt, Status,
    kinds::CheckResult,
    receipt::{Branch, FileChange, FileStatus},
    repeats::Difference,
    text::{counted, grouped, one_line, printable},
};
use spine_timeline::now;

use super::{modeline, status_mark, toned};
use crate::output::{DIM, GREEN, RED, YELLOW};

/// The rest are in `spine diff`.
const MAX_FILES: usize = 12;

#[derive(Default)]
struct Rows(Vec<String>);

impl Rows {
    /// One row per line, the first with the label. The text must be safe to print.
    fn add(&mut self, label: &str, text: &str) {
        for (index, line) in text.lines().enumerate() {
            self.0.push(
                format!("  {DIM}{:<9}{DIM:#} {line}", if index == 0 { label } else { "" })
                    .trim_end()
                    .to_owned(),
            );
        }
    }

    fn add_all(&mut self, label: &str, lines: impl IntoIterator<Item = String>) {
        self.add(label, &lines.into_iter().collect::<Vec<_>>().join("\n"));
    }
}

pub fn render(receipt: &Receipt) -> String {
    let mut rows = Rows(vec![modeline(receipt, now())]);
    rows.add("task", &one_line(receipt.task(), 100));
    rows.add_all("why", receipt.error.iter().map(|error| printable(error)));
    if let Some(answer) = &receipt.answer {
        // Beside a failure, the agent's words are only a claim.
        rows.add(
            if receipt.status == Status::Failed { "it said" } else { "answer" },
            printable(answer).trim(),
        );
    }
    rows.add_all(
        "asks",
        receipt.approvals.pending.iter().map(|request| spine_core::text::exposed(&request.action)),
    );
    rows.add_all("changed", changes(receipt));
    let fixes = (receipt.fixes > 0)
        .then(|| format!("{DIM}after {} back to the agent{DIM:#}", counted(receipt.fixes.into(), "trip")));
    rows.add_all("checks", receipt.checks.iter().map(|result| check(result, receipt)).chain(fixes));
    rows.add("tools", &receipt.tool_remarks().into_iter().map(toned).collect::<Vec<_>>().join(", "));
    rows.add_all("sandbox", receipt.sandbox_remark().map(toned));
    rows.add_all("usage", receipt.usage_remarks().into_iter().map(toned));
    rows.add_all("children", children(receipt));
    rows.add_all("repeats", repeats(receipt));
    rows.add_all(
        "warning",
        receipt.warnings.iter().map(|warning| format!("{YELLOW}{}{YELLOW:#}", one_line(warning, 400))),
    );
    let links =
        [("child of", receipt.parent), ("continues", receipt.continues), ("retries", receipt.retries)];
    let links: String =
        links.into_iter().filter_map(|(link, id)| Some(format!(", {link} {}", id?.short()))).collect();
    rows.add("cycle", &format!("{}{links}", receipt.id));
    rows.add_all("merge", receipt.merge.iter().map(|command| printable(command)));
    rows.add_all("next", next(receipt));
    rows.0.join("\n")
}

fn changes(receipt: &Receipt) -> Vec<String> {
    let changes = &receipt.changes;
    if receipt.status == Status::Imported || (!receipt.status.is_final() && changes.is_empty()) {
        return Vec::new();
    }
    let more = changes.files.len().saturating_sub(MAX_FILES);
    let ignored = (!changes.ignored.is_empty())
        .then(|| format!("{DIM}ignored by git:{DIM:#} {}", one_line(&changes.ignored.join(", "), 200)));
    ([changes.summary()].into_iter())
        .chain(changes.files.iter().take(MAX_FILES).map(file))
        .chain((more > 0).then(|| format!("{DIM}and {} more{DIM:#}", grouped(more as u64))))
        .chain(ignored)
        .collect()
}

fn file(file: &FileChange) -> String {
    let (letter, style) = match file.status {
        FileStatus::Added => ('A', GREEN),
        FileStatus::Modified => ('M', YELLOW),
        FileStatus::Deleted => ('D', RED),
    };
    let lines =
        file.added.zip(file.removed).map(|(added, removed)| format!(" {DIM}+{added} −{removed}{DIM:#}"));
    format!("{style}{letter}{style:#} {}{}", one_line(&file.path, 200), lines.unwrap_or_default())
}

fn check(result: &CheckResult, receipt: &Receipt) -> String {
    let (mark, style) = if result.passed { ('✓', GREEN) } else { ('✗', RED) };
    format!(
        "{style}{mark}{style:#} {} {DIM}({}){DIM:#}",
        one_line(&result.command, 200),
        receipt.check_remark(result)
    )
}

fn children(receipt: &Receipt) -> Vec<String> {
    fn draw(branches: &[Branch], indent: &str, lines: &mut Vec<String>) {
        for (index, child) in branches.iter().enumerate() {
            let ((mark, style), last) = (status_mark(child.status), index + 1 == branches.len());
            let (fork, stem) = if last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            let outcome = child.status.word(child.reason, child.verified);
            let (id, agent, cost) =
                (child.id.short(), one_line(&child.agent, 20), child.tree.spend.cost_text());
            lines.push(format!(
                "{indent}{fork}{id} {style}{mark} {outcome}{style:#} · {agent} · {cost} · {}",
                child.task
            ));
            draw(&child.tree.children, &format!("{indent}{stem}"), lines);
        }
    }
    let Some(tree) = &receipt.tree else { return Vec::new() };
    let mut lines =
        vec![format!("{} with this cycle's own {}", tree.spend.cost_text(), receipt.spend.cost_text())];
    draw(&tree.children, "", &mut lines);
    lines
}

fn repeats(receipt: &Receipt) -> Vec<String> {
    let Some(repeated) = &receipt.repeated else { return Vec::new() };
    let ids: Vec<String> = receipt.repeats.iter().rev().take(5).map(|id| id.short()).collect();
    let head = format!(
        "{YELLOW}it has failed this way {} times, for {}{YELLOW:#}; earlier: {}",
        repeated.times,
        repeated.cost_usd,
        ids.join(", ")
    );
    let tried =
        if repeated.changed.is_empty() { "nothing was changed in between" } else { "changed to no effect:" };
    [head, tried.to_owned()]
        .into_iter()
        .chain(repeated.changed.iter().map(|difference| format!("  {}", difference.text())))
        .collect()
}

/// Two cycles side by side.
pub fn comparison(comparison: &spine_runner::Comparison) -> String {
    let [first, second] = comparison.ids.map(|id| id.short());
    let mut rows = Rows(vec![format!(
        "{first} → {second}{}",
        if comparison.same_failure { ": they failed the same way" } else { "" }
    )]);
    for (label, differences) in [
        ("requested", &comparison.requested),
        ("effective", &comparison.effective),
        ("outcome", &comparison.outcome),
    ] {
        let same = differences.is_empty().then(|| format!("{DIM}the same{DIM:#}"));
        rows.add_all(label, differences.iter().map(Difference::text).chain(same));
    }
    rows.0.join("\n")
}

fn next(receipt: &Receipt) -> Vec<String> {
    let id = receipt.id.short();
    match &receipt.hint {
        Some(hint) => vec![printable(hint)],
        None if receipt.status == Status::Waiting => vec![format!("spine approve {id}, or spine deny {id}")],
        None if !receipt.status.is_final() => vec![format!("spine wait {id}")],
        None if receipt.status == Status::Imported => {
            vec![format!("spine follow {id}")]
        }
        None if !receipt.changes.files.is_empty() => vec![format!("spine diff {id}")],
        None => Vec::new(),
    }
}
