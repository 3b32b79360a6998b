//! A receipt, with its family, its repeats and its settings.

use maud::{Markup, html};
use serde_json::{Value, json};
use spine_core::{
    Receipt, Result, Status,
    receipt::Branch,
    receipt_rows::{Content, Detail, Row, Span},
    text::{one_line, printable},
    time::brief,
};
use spine_timeline::{
    derived::{Head, Stage},
    now,
};

use super::{
    advice,
    controls::{self, Offers},
    job_controls, markdown,
    parts::{clock, cycle_link, cycle_url, dot, graded_dot, job_url, ticking},
};
use crate::call::{Call, link};

const TITLE_CHARS: usize = 140;
/// The transcript has the whole of a longer answer.
const ANSWER_BYTES: usize = 50_000;

pub fn render(call: &Call<'_>, receipt: &Receipt, sequels: &[Head], offers: Offers) -> Result<Markup> {
    let title = one_line(receipt.task(), TITLE_CHARS);
    let mut rows = receipt.rows(Detail::Normal);
    rows.retain(|row| row.label != "merge");
    rows.sort_by_key(|row| !row.urgent);
    let job = call.app.job_of(receipt.id)?;
    let is_continued = sequels
        .iter()
        .any(|later| call.app.record(later.id).is_ok_and(|later| later.queued.links.continues.is_some()));
    Ok(html! {
        h1 { @if title.is_empty() { (receipt.id.short()) } @else { (title) } }
        @if title != receipt.prompt.trim() { details #task { summary { "The whole task" } p.prose { (printable(&receipt.prompt)) } } }
        .verdict {
            p {
                strong.state.(receipt.status).doubtful[receipt.status.needs_a_look(receipt.evidence.as_ref())] role="status" { (receipt.verdict().replace('_', " ")) }
                span.dim {
                    " · " @if receipt.status.is_final() { (brief(receipt.elapsed(now()))) } @else { (ticking(receipt.elapsed(now()))) } " · "
                    a href=(link("/cycles", &[("agent", &receipt.agent)])) { (receipt.agent) } " on " (receipt.host)
                    " · by " (receipt.requested_by) " · " (clock(receipt.queued_at, &call.zone))
                }
            }
            (controls::stop_or_retry(receipt, offers))
        }
        @if job.is_none() && !is_continued { .buttons.decisions #decisions { (job_controls::of_cycle(call, receipt)) } }
        dl.facts {
            (facts(&rows))
            @if let Some(job) = job.filter(|_| receipt.job.is_none()) { dt { "job" } dd { a.mono href=(job_url(job)) { (job.short()) } ", which took its work over" } }
            @if !sequels.is_empty() {
                dt { "followed by" }
                dd {
                    @for sequel in sequels.iter().rev() {
                        div { (dot(if let Stage::Ended(status) = sequel.stage { status } else { Status::Running })) " " (cycle_link(sequel.id)) }
                    }
                }
            }
        }
        @if offers.retrying { (controls::retry_with_changes(call, receipt)) }
    })
}

/// The inside of a `dl`.
pub fn facts(rows: &[Row]) -> Markup {
    html! {
        @for group in rows.chunk_by(|row, next| row.label == next.label) {
            dt { (group[0].label) }
            dd { @for row in group { (content(row)) } }
        }
    }
}

fn content(row: &Row) -> Markup {
    match &row.content {
        Content::Spans(spans) => html! { .prose.(row.tone) { @for part in spans { (span(part)) } } },
        Content::Markdown(source) => html! {
            (markdown::render(&source[..source.floor_char_boundary(ANSWER_BYTES)]))
            @if source.len() > ANSWER_BYTES { p.dim { "It goes on in the transcript." } }
        },
        Content::Children(branches) => children(branches),
    }
}

fn span(span: &Span) -> Markup {
    match span {
        Span::Text(text) => html! { (text) },
        Span::Toned(tone, text) => html! { span.(tone) { (text) } },
        Span::Code(text) => html! { code { (text) } },
        Span::Message(text) => advice::markup(text),
        Span::Cycle(id) => cycle_link(*id),
        Span::Link { text, section } => html! { a href={ "#" (section) } { (text) } },
    }
}

fn children(branches: &[Branch]) -> Markup {
    html! {
        @if !branches.is_empty() {
            ul.tree {
                @for child in branches {
                    li {
                        (graded_dot(child.status, child.evidence.as_ref())) " " a href=(cycle_url(child.id)) { (child.task) }
                        span.dim { " · " (child.status.word(child.reason, child.evidence.as_ref())) " · " (child.agent) " · " (child.tree.spend.cost_text()) }
                        (children(&child.tree.children))
                    }
                }
            }
        }
    }
}

/// What was requested, beside what the agent said was in effect.
pub fn config(receipt: &Receipt) -> Markup {
    let (requested, effective) = (json!(receipt.config.requested), json!(receipt.config.effective));
    let text = |value: &Value, none: &str| match value {
        Value::Null => html! { span.dim { (none) } },
        Value::Array(items) if items.is_empty() => html! { span.dim { "none" } },
        Value::Array(items) => {
            html! { @for item in items { div { (printable(item.as_str().unwrap_or_default())) } } }
        }
        Value::String(text) => html! { (printable(text)) },
        other => html! { @if other.as_bool() == Some(true) { "on" } @else { "off" } },
    };
    let rows = [
        ("sandbox", "sandbox", "sandbox"),
        ("network", "network", "network"),
        ("model", "model", "model"),
        ("effort", "effort", "effort"),
        ("approvals", "approvals", "approval_policy"),
        ("folder", "cwd", "cwd"),
        ("also writes to", "add_dirs", "add_dirs"),
    ];
    // Elsewhere the agent's words may differ from ours and mean the same, so only the runner's own finding counts.
    let differs = |ours: &str, theirs: &str| {
        let (ours, theirs, named) = (&requested[ours], &effective[theirs], ours != "approvals");
        receipt.reason == Some(spine_core::Reason::ConfigMismatch)
            && named
            && !ours.is_null()
            && !theirs.is_null()
            && ours != theirs
    };
    html! {
        h2 { "Config" }
        @if receipt.status == Status::Imported {
            p.dim { "Spine did not run this session, so nothing was requested. It ran in " code { (receipt.config.requested.cwd.display()) } "." }
        } @else {
            table.config {
                thead { tr { th scope="col" { span.unseen { "Setting" } } th scope="col" { "Requested" } th scope="col" { "Effective" } } }
                tbody {
                    @for (name, ours, theirs) in rows {
                        tr {
                            th scope="row" { (name) }
                            td { (text(&requested[ours], "the agent's choice")) }
                            td.bad[differs(ours, theirs)] { @if differs(ours, theirs) { "≠ " } (text(&effective[theirs], "not reported")) }
                        }
                    }
                }
            }
        }
    }
}
