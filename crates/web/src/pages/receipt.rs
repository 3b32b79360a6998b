//! A receipt, with its family, its repeats and its settings.

use maud::{Markup, html};
use serde_json::{Value, json};
use spine_core::{
    Receipt, Status,
    receipt::Branch,
    text::{counted, one_line, printable},
    time::brief,
};
use spine_timeline::{
    derived::{Head, Stage},
    now,
};

use super::{
    forms, markdown,
    parts::{clock, cycle_link, cycle_url, dot, remark, sentence},
};
use crate::call::{Call, link};

const TITLE_CHARS: usize = 140;
/// The transcript has the whole of a longer answer.
const ANSWER_BYTES: usize = 50_000;

pub fn render(call: &Call<'_>, receipt: &Receipt, sequels: &[Head], may_act: bool) -> Markup {
    let title = one_line(receipt.task(), TITLE_CHARS);
    let (tools, usage) = (receipt.tool_remarks(), receipt.usage_remarks());
    let links = [("parent", receipt.parent), ("continues", receipt.continues), ("retries", receipt.retries)];
    html! {
        h1 { @if title.is_empty() { (receipt.id.short()) } @else { (title) } }
        @if title != receipt.prompt.trim() { details #task { summary { "The whole task" } p.prose { (printable(&receipt.prompt)) } } }
        .verdict {
            p {
                strong.state.(receipt.status) role="status" { (receipt.verdict().replace('_', " ")) }
                span.dim {
                    " · " (brief(receipt.elapsed(now()))) " · "
                    a href=(link("/", &[("agent", &receipt.agent)])) { (receipt.agent) } " on " (receipt.host)
                    " · by " (receipt.requested_by) " · " (clock(receipt.queued_at, &call.zone))
                }
            }
            @if may_act { (forms::stop_or_retry(receipt)) }
        }
        dl.facts {
            @if let Some(error) = &receipt.error { dt { "why" } dd.prose { (printable(error)) } }
            @if let Some(hint) = &receipt.hint { dt { "next" } dd.prose { (sentence(hint)) } }
            @if let Some(answer) = receipt.answer.as_ref().filter(|_| receipt.status.is_final()) {
                // Beside a failure, the agent's words are only a claim.
                dt { @if receipt.status == Status::Failed { "it said" } @else { "answer" } }
                dd {
                    (markdown::render(&answer[..answer.floor_char_boundary(ANSWER_BYTES)]))
                    @if answer.len() > ANSWER_BYTES { p.dim { "It goes on in the transcript." } }
                }
            }
            @if receipt.status != Status::Imported && (receipt.status.is_final() || !receipt.changes.is_empty()) {
                dt { "changed" } dd { a href="#changes" { (receipt.changes.summary()) } }
            }
            @if !receipt.checks.is_empty() {
                dt { "checks" }
                dd {
                    @for check in &receipt.checks {
                        div {
                            @if check.passed { span.good { "✓ " } } @else { span.bad { "✗ " } }
                            code { (one_line(&check.command, 200)) } span.dim { " " (receipt.check_remark(check)) }
                        }
                    }
                    @if receipt.fixes > 0 { .dim { "after " (counted(receipt.fixes.into(), "trip")) " back to the agent" } }
                }
            }
            @if !tools.is_empty() {
                dt { "tools" } dd { @for (place, part) in tools.iter().enumerate() { @if place > 0 { ", " } (remark(part)) } }
            }
            @if let Some(sandbox) = receipt.sandbox_remark() { dt { "sandbox" } dd { (remark(&sandbox)) } }
            @if !usage.is_empty() { dt { "usage" } dd { @for line in &usage { div { (remark(line)) } } } }
            @for warning in &receipt.warnings { dt { "warning" } dd.warn { (one_line(warning, 400)) } }
            @if let Some(repeated) = &receipt.repeated {
                dt { "repeats" }
                dd {
                    span.warn { "It has failed this way " (repeated.times) " times, for " (repeated.cost_usd) "." } " Earlier:"
                    @for id in receipt.repeats.iter().rev().take(10) { " " (cycle_link(*id)) }
                    div { @if repeated.changed.is_empty() { "Nothing was changed in between." } @else { "Changed to no effect:" } }
                    @for difference in &repeated.changed { div { code { (difference.text()) } } }
                }
            }
            @for (name, id) in links { @if let Some(id) = id { dt { (name) } dd { (cycle_link(id)) } } }
            @if !sequels.is_empty() {
                dt { "followed by" }
                dd {
                    @for sequel in sequels.iter().rev() {
                        div { (dot(if let Stage::Ended(status) = sequel.stage { status } else { Status::Running })) " " (cycle_link(sequel.id)) }
                    }
                }
            }
            @if let Some(tree) = &receipt.tree {
                dt { "children" } dd { (tree.spend.cost_text()) " with this cycle's own " (receipt.spend.cost_text()) (children(&tree.children)) }
            }
            @if let Some(merge) = &receipt.merge { dt { "merge" } dd { code { (printable(merge)) } } }
            dt { "cycle" } dd.mono { (receipt.id) }
        }
    }
}

fn children(branches: &[Branch]) -> Markup {
    html! {
        @if !branches.is_empty() {
            ul.tree {
                @for child in branches {
                    li {
                        (dot(child.status)) " " a href=(cycle_url(child.id)) { (child.task) }
                        span.dim { " · " (child.status.word(child.reason, child.verified)) " · " (child.agent) " · " (child.tree.spend.cost_text()) }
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
