//! An audit in a terminal.

use spine_audit::{Report, Row};
use spine_core::{Result, text::exposed_line, tone::Tone};

use crate::render::{
    output,
    output::{BOLD, CYAN, DIM, RED},
    style::tone_mark,
    table,
};

/// Nothing of a name is dropped, since a person will paste these commands.
pub fn print(report: &Report) -> Result<()> {
    let (mark, style) = tone_mark(if report.tone() == Tone::Plain { Tone::Good } else { report.tone() });
    output::line(&format!("{style}{mark}{style:#} {BOLD}{}{BOLD:#}", report.verdict))?;
    if let Some(changes) = &report.changes() {
        output::line(&format!("  {changes}."))?;
    }
    let rows = report.rows();
    if !rows.is_empty() {
        let cells = |row: Row| {
            let (mut cells, (_, style)) =
                (row.cells.map(|cell| exposed_line(&cell)), tone_mark(row.protection.tone()));
            cells[2] = format!("{style}{}{style:#}", cells[2]);
            cells.to_vec()
        };
        let headings = Row::HEADINGS.map(|heading| {
            format!(
                "{}{}",
                if matches!(heading, "Size" | "Retention") { ">" } else { "" },
                heading.to_uppercase()
            )
        });
        output::line("")?;
        table::print(&headings.each_ref().map(String::as_str), rows.into_iter().map(cells).collect())?;
    }
    for disk in &report.vanished {
        let style = if disk.retired { DIM } else { RED };
        output::line(&format!("\n{style}vanished{style:#}  {}", exposed_line(&disk.message)))?;
    }
    for (finding, new) in report.marked_findings() {
        let (_, style) = tone_mark(finding.severity.tone());
        let new =
            if new && report.previous.is_some() { format!("  {CYAN}new{CYAN:#}") } else { String::new() };
        let (severity, rule, resource) = (finding.severity, finding.rule, exposed_line(&finding.resource));
        let mut lines = vec![format!("\n{style}{severity}{style:#}  {rule}  {BOLD}{resource}{BOLD:#}{new}")];
        lines.push(exposed_line(&finding.message));
        lines.extend(finding.evidence.iter().map(|line| format!("{DIM}· {}{DIM:#}", exposed_line(line))));
        lines.push(format!("{CYAN}{}{CYAN:#}", exposed_line(&finding.fix)));
        output::line(&lines.join("\n  "))?;
    }
    for (title, lines) in report.asides().into_iter().filter(|(_, lines)| !lines.is_empty()) {
        output::line(&format!("\n{BOLD}{title}{BOLD:#}"))?;
        for line in &lines {
            output::line(&format!("  {}", exposed_line(line)))?;
        }
    }
    Ok(())
}
