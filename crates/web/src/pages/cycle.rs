//! One cycle.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Redirect},
};
use maud::{Markup, html};
use spine_core::{
    Receipt, Status,
    kinds::Scope,
    text::{compact, one_line},
};
use spine_timeline::{Filter, derived::CycleFilter};

use super::{Frame, Live, diff, forms, parts::graded_dot, receipt, transcript, waterfall};
use crate::{
    call::{Answer, Call, link},
    problem::Problem,
};

/// The transcript and the waterfall cover this many of the latest events.
const PAGE: usize = 400;

pub fn page(call: &Call<'_>) -> Answer {
    let (mut frame, app, id) = (Frame::new(call, "/")?, call.app, call.cycle()?);
    let receipt = match app.full_receipt(id) {
        Ok(receipt) => receipt,
        Err(_) if !spine_cycles::is_dispatched(&app.timeline, id)? => {
            return Ok(Redirect::to(&format!("/traces/{}", id.trace())).into_response());
        }
        Err(error) => return Err(Problem::of(StatusCode::NOT_FOUND, &error)),
    };
    let whole = id.to_string();
    // A short id, or `last`, could come to mean another cycle while the page is open.
    if call.part("id") != whole {
        return Ok(Redirect::to(&call.query.link(&format!("/cycles/{id}"), &[])).into_response());
    }
    let mut events =
        app.timeline.sift(&Filter { trace: Some(id.trace()), ..Filter::default() }, frame.before()?, PAGE)?;
    let earlier = events.last().filter(|_| events.len() == PAGE).map(|first| first.seq.0.to_string());
    events.reverse();
    if receipt.status == Status::Imported {
        // Its files may have been imported in any order.
        events.sort_by_key(|event| event.at);
    }
    let sequels = app.ledger.cycles(
        &app.timeline,
        &CycleFilter { follows: Some(id), ..CycleFilter::default() },
        Some(10),
    )?;
    let may_act = call.bearer.scope.allows(Scope::Dispatch) && receipt.status != Status::Imported;
    let is_latest = call.query.get("before").is_none();
    let main = html! {
        .columns {
            .column {
                #asks data-live { (forms::approvals(&receipt, may_act)) }
                section #receipt data-live aria-label="Receipt" {
                    (receipt::render(call, &receipt, &sequels, may_act))
                }
                nav.jump aria-label="Parts of this page" {
                    a href="#changes" { "Changes" } a href="#spans" { "Spans" } a href="#config" { "Config" }
                }
                section aria-label="Transcript" {
                    h2 { "Transcript " a.aside href=(link("/timeline", &[("cycle", &whole)])) { "all events" } }
                    @if let Some(first) = &earlier { p { a href=(link("", &[("before", first)])) { "Earlier events" } } }
                    ol #feed.transcript { @if !call.is_refresh() { (transcript::render(&events, &call.zone)) } }
                    @if !is_latest { p { a href=(call.uri.path()) { "Latest events" } } }
                }
                @if may_act { #say data-live { (forms::say(&receipt)) } }
            }
            .column {
                section #changes data-live aria-label="Changes" { (diff::section(call, &receipt)?) }
                section #spans data-live aria-label="Spans" {
                    h2 { "Spans " @if earlier.is_some() { a.aside href={ "/traces/" (id.trace()) } { "earlier ones too" } } }
                    (waterfall::render(id.trace(), &events, !receipt.status.is_final()))
                }
                section #config data-live aria-label="Config" { (receipt::config(&receipt)) }
            }
        }
    };
    frame.header = Some(modeline(&receipt));
    let live = if is_latest {
        Live::Feed(link("/live", &[("view", "transcript"), ("cycle", &whole)]))
    } else {
        Live::Never
    };
    frame.show(&format!("{} {}", receipt.mark(), one_line(receipt.task(), 60)), live, main)
}

fn modeline(receipt: &Receipt) -> Markup {
    html! {
        header.modeline #modeline data-live {
            a.back href="/" aria-label="All cycles" { "‹" }
            (graded_dot(receipt.status, receipt.evidence.as_ref()))
            span.model { (one_line(receipt.model.as_deref().unwrap_or(&receipt.agent), 80)) }
            @if let Some(effort) = receipt.effort() { span.effort title="reasoning effort" { (one_line(effort, 20)) } }
            @if receipt.status != Status::Imported {
                span.sandbox.warn[!receipt.config.requested.sandbox.confines()] title="sandbox" { (one_line(receipt.sandbox_text(), 40)) }
            }
            span.tokens { (compact(receipt.spend.usage.tokens.total())) span.unit { " tokens" } }
            span.cost { (receipt.spend.cost_text()) }
        }
    }
}
