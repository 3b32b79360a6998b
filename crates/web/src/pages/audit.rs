//! The last audit: its verdict, what each disk would lose, and what to type.

use std::cmp::Reverse;

use maud::{Markup, html};
use spine_audit::{Report, Row};
use spine_core::{
    kinds::Finding,
    text::{counted, exposed, grouped},
};

use super::{Frame, Live, parts::ago};
use crate::call::{Answer, Call};

/// Of rows, findings and each other list. A search reaches the rest.
const MAX_SHOWN: usize = 200;

pub fn page(call: &Call<'_>) -> Answer {
    let frame = Frame::new(call, "/audit")?;
    let main = html! {
        #audit data-live {
            @match spine_audit::latest(&call.app.timeline)? {
                Some(report) => (whole(call, &report)),
                None => {
                    h1 { "Could an agent delete the fleet's data for good?" }
                    p.empty { "No audit has been recorded. Run " code { "spine audit" } "." }
                }
            }
        }
    };
    // A large fleet's report is megabytes, and seldom changes.
    frame.show("Audit", Live::Refresh(15_000), main)
}

fn whole(call: &Call<'_>, report: &Report) -> Markup {
    let wanted = call.query.get("q").unwrap_or_default().to_lowercase();
    let fits = |texts: &[&str]| texts.iter().any(|text| text.to_lowercase().contains(&wanted));
    let mut rows = report.rows();
    let is_long = rows.len() > 20 || !wanted.is_empty();
    rows.retain(|row| fits(&row.cells.each_ref().map(String::as_str)));
    // The worst first, so that a phone's first screen, and a table that is cut short, show them.
    rows.sort_by_key(|row| Reverse(row.protection));
    let findings: Vec<(&Finding, bool)> = (report.marked_findings())
        .filter(|(finding, _)| {
            let project = finding.project.as_deref().unwrap_or_default();
            fits(&[
                &finding.resource,
                &finding.message,
                project,
                finding.rule.as_str(),
                finding.severity.as_str(),
            ])
        })
        .collect();
    let (head, rest) = report.verdict.split_once(": ").unwrap_or((&report.verdict, ""));
    html! {
        h1 { span.(report.tone()) { (head) } ": " (rest) }
        p.dim {
            "As of " (ago(report.as_of, &call.zone)) ". "
            @if let Some(changes) = report.changes() { (changes) ". " }
            @if !findings.is_empty() { a href="#findings" { "Go to the findings" } }
        }
        @for disk in report.vanished.iter().take(MAX_SHOWN) { p.(if disk.retired { "dim" } else { "bad" }) { (exposed(&disk.message)) } }
        (more(report.vanished.len(), "vanished disk"))
        @if is_long {
            form.toolbar #find action="/audit" role="search" data-keep {
                .filters { input type="search" name="q" value=[call.query.get("q")] placeholder="A machine, disk, project or rule" aria-label="Search" data-key="/"; }
            }
        }
        h2 { "Machines and disks" span.count { (grouped(rows.len() as u64)) } }
        (table(&rows))
        h2 #findings { "Findings" span.count { (grouped(findings.len() as u64)) } }
        @if findings.is_empty() { p.dim { "None." } } @else { p.dim { "Spine runs none of these commands. Click one to select it." } }
        @for (finding, new) in findings.iter().take(MAX_SHOWN) { (card(finding, *new && report.previous.is_some())) }
        (more(findings.len(), "finding"))
        @for (title, lines) in report.asides().iter().filter(|(_, lines)| !lines.is_empty()) {
            h2 { (title) }
            ul { @for line in lines.iter().take(MAX_SHOWN) { li { (exposed(line)) } } }
            (more(lines.len(), "line"))
        }
    }
}

fn more(count: usize, noun: &str) -> Markup {
    html! {
        @if count > MAX_SHOWN {
            p.dim { "The first " (MAX_SHOWN) " of " (counted(count as u64, noun)) ". " code { "spine audit --last" } " prints them all." }
        }
    }
}

fn table(rows: &[Row]) -> Markup {
    html! {
        table.disks {
            thead { tr { @for heading in Row::HEADINGS { th scope="col" { (heading) } } } }
            tbody {
                @for row in rows.iter().take(MAX_SHOWN) {
                    tr {
                        @for (cell, heading) in row.cells.iter().zip(Row::HEADINGS) {
                            @let tone = matches!(heading, "State" | "Would lose").then(|| row.protection.tone());
                            td class=[tone] data-none[cell == "-"] { (exposed(cell)) }
                        }
                    }
                }
            }
        }
        (more(rows.len(), "row"))
    }
}

fn card(finding: &Finding, new: bool) -> Markup {
    html! {
        article.card.finding {
            h3 {
                span.(finding.severity.tone()) { (finding.severity) } " " (exposed(&finding.resource)) " " span.dim { (finding.rule) }
                @if new { " " span.chip { "new" } }
            }
            p { (exposed(&finding.message)) }
            ul.dim { @for line in &finding.evidence { li { (exposed(line)) } } }
            pre { (exposed(&finding.fix)) }
        }
    }
}
