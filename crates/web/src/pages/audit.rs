//! An audit: its verdict, what each disk would lose, and what to type.

use std::cmp::Reverse;

use axum::http::StatusCode;
use maud::{Markup, html};
use spine_audit::{Report, Row};
use spine_core::{
    Payload, Seq,
    event_summary::EventSummary,
    kinds::{AuditCompleted, Finding},
    text::{counted, exposed, grouped},
};
use spine_timeline::Query;

use super::{
    Frame, Live,
    parts::{ago, clock, kept_zone},
};
use crate::{
    call::{Answer, Call},
    problem::Problem,
};

/// Of rows, findings and each other list. A search reaches the rest.
const MAX_SHOWN: usize = 200;
const AUDITS_A_PAGE: usize = 30;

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

/// Every audit that was recorded, newest first.
pub fn list(call: &Call<'_>) -> Answer {
    let frame = Frame::new(call, "/audit")?;
    let until = Some(Seq(frame.before()?.0.saturating_sub(1)));
    let audits = call
        .app
        .timeline
        .read(&Query { until, ..Query::default().kinds(&[AuditCompleted::KIND]).newest(AUDITS_A_PAGE) })?;
    let main = html! {
        h1 { "Audits" }
        ol.issues {
            @for event in &audits {
                @let summary = EventSummary::of(event);
                li { span.dim { (clock(event.at, &call.zone)) } a.(summary.tone) href={ "/audits/" (event.seq.0) } data-row { (summary.text) } }
            }
        }
        @if audits.is_empty() { p.empty { "No audit has been recorded." } }
        @if let Some(last) = audits.last().filter(|_| audits.len() == AUDITS_A_PAGE) {
            p { a href=(call.query.link("/audits", &[("before", &last.seq.0.to_string())])) { "Older audits" } }
        }
    };
    frame.show("Audits", Live::Never, main)
}

pub fn earlier(call: &Call<'_>) -> Answer {
    let (frame, mut event) = (Frame::new(call, "/audit")?, call.event()?);
    call.app.timeline.restore(&mut event)?;
    let report = match event.payload() {
        Some(Payload::AuditCompleted(audit)) => serde_json::from_value::<Report>(audit.report).ok(),
        _ => None,
    };
    let report = report.ok_or_else(|| {
        Problem::new(StatusCode::NOT_FOUND, "that event is no audit that this version can read")
    })?;
    let main = html! {
        p.card { "This audit was recorded at " (clock(event.at, &call.zone)) ". " a href="/audit" { "See the latest" } "." }
        (whole(call, &report))
    };
    frame.show("Audit", Live::Never, main)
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
            @if !findings.is_empty() { a href="#findings" { "Go to the findings" } " · " }
            a href="/audits" { "Earlier audits" }
        }
        @for disk in report.vanished.iter().take(MAX_SHOWN) { p.(if disk.retired { "dim" } else { "bad" }) { (exposed(&disk.message)) } }
        (more(report.vanished.len(), "vanished disk"))
        @if is_long {
            form.toolbar #find action=(call.uri.path()) role="search" data-keep {
                (kept_zone(&call.query))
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
            p.dim { "The first " (MAX_SHOWN) " of " (counted(count as u64, noun)) ". Search for the others." }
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
