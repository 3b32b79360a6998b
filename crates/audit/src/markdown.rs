//! A report as Markdown.

use spine_core::text::{exposed, markdown_text};

use crate::{Report, Row, wording::moment};

pub fn markdown(report: &Report) -> String {
    let mut blocks = vec!["# Backup audit".to_owned(), format!("**{}**", markdown_text(&report.verdict))];
    let changes = report.changes().map(|changes| format!(" {changes}.")).unwrap_or_default();
    blocks.push(format!("As of {}.{changes}", moment(report.as_of)));
    let line = |cells: [String; 9]| format!("| {} |", cells.join(" | "));
    let head = [line(Row::HEADINGS.map(str::to_owned)), "|---".repeat(Row::HEADINGS.len()) + "|"];
    // A lone dash begins no list in a cell.
    let cell = |text: String| if text == "-" { text } else { markdown_text(&text) };
    let rows = report.rows().into_iter().map(|row| line(row.cells.map(cell)));
    blocks.push(head.into_iter().chain(rows).collect::<Vec<_>>().join("\n"));
    section(&mut blocks, "Vanished", report.vanished.iter().map(|disk| disk.message.clone()));
    let mut severity = None;
    for (finding, new) in report.marked_findings() {
        if severity.replace(finding.severity) != Some(finding.severity) {
            let word = finding.severity.as_str();
            blocks.push(format!("## {}{}", word[..1].to_uppercase(), &word[1..]));
        }
        let mark = if new && report.previous.is_some() { " (new)" } else { "" };
        blocks.push(format!("### {}: {}{mark}", finding.rule, markdown_text(&finding.resource)));
        blocks.push(markdown_text(&finding.message));
        blocks.extend(bullets(finding.evidence.iter().cloned()));
        let longest = finding.fix.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(longest.max(2) + 1);
        blocks.push(format!("{fence}sh\n{}\n{fence}", exposed(&finding.fix)));
    }
    for (title, lines) in report.asides() {
        section(&mut blocks, title, lines);
    }
    blocks.join("\n\n") + "\n"
}

fn section(blocks: &mut Vec<String>, title: &str, lines: impl IntoIterator<Item = String>) {
    blocks.extend(bullets(lines).map(|list| format!("## {title}\n\n{list}")));
}

fn bullets(lines: impl IntoIterator<Item = String>) -> Option<String> {
    let lines: Vec<String> = lines.into_iter().map(|line| format!("- {}", markdown_text(&line))).collect();
    if lines.is_empty() { None } else { Some(lines.join("\n")) }
}
