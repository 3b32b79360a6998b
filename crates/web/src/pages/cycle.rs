//! One cycle.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Redirect},
};
use maud::{Markup, html};
use spine_app::Subject;
use spine_core::{
    Receipt, Seq, Status,
    text::{compact, one_line},
};
use spine_timeline::derived::CycleFilter;

use super::{
    Frame, Live, changes,
    controls::{self, Offers},
    parts::{graded_dot, job_url, with_count},
    receipt,
    subagents::Subagents,
    transcript::Transcript,
    waterfall,
    window::{Pager, Place, Window},
};
use crate::{
    call::{Answer, Call, link},
    problem::Problem,
};

fn place(call: &Call<'_>) -> Result<Place, Problem> {
    let seq = |key| call.query.parsed(key).map(|seq| seq.map(Seq));
    let place = seq("before")?
        .map(Place::Before)
        .or(seq("after")?.map(Place::After))
        .or(seq("at")?.map(Place::Around));
    Ok(place.unwrap_or(Place::Latest))
}

pub fn page(call: &Call<'_>) -> Answer {
    // Receipts link to a job as they do to a cycle.
    if !call.part("id").eq_ignore_ascii_case("last")
        && let Ok(Subject::Job(id)) = call.subject()
    {
        return Ok(Redirect::to(&job_url(id)).into_response());
    }
    let (mut frame, app, id) = (Frame::new(call, "/cycles")?, call.app, call.cycle()?);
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
    let pager = Pager {
        timeline: &app.timeline,
        cycle: id,
        by_time: receipt.status == Status::Imported,
        head: frame.head(),
    };
    let Window { events, earlier, later } = pager.window(place(call)?)?;
    let subagents = Subagents::of(app, id)?;
    let headings = subagents.headings(app, id, &events)?;
    let transcript = Transcript {
        zone: &call.zone,
        subagents: &subagents,
        found: call.query.parsed("at")?.map(Seq),
        has_finished: receipt.status.is_final(),
    };
    let turn_to = |key: &str, seq: Seq| {
        call.query
            .link(call.uri.path(), &[("before", ""), ("after", ""), ("at", ""), (key, &seq.0.to_string())])
            + "#transcript"
    };
    let sequels = app.ledger.cycles(
        &app.timeline,
        &CycleFilter { follows: Some(id), ..CycleFilter::default() },
        Some(10),
    )?;
    let offers = Offers::of(call, id)?;
    let main = html! {
        .columns {
            .column {
                #asks data-live { (controls::requests(&receipt, offers)) }
                section #receipt data-live aria-label="Receipt" {
                    (receipt::render(call, &receipt, &sequels, offers)?)
                }
                nav.jump aria-label="Parts of this page" {
                    a href="#changes" { "Changes" } a href="#spans" { "Spans" } a href="#config" { "Config" }
                }
                section #transcript aria-label="Transcript" {
                    h2 { "Transcript " a.aside href=(link("/timeline", &[("cycle", &whole)])) { "all events" } }
                    @if let Some(first) = earlier { p { a href=(turn_to("before", first)) { "Earlier events" } } }
                    @if call.is_refresh() {
                        @for heading in headings.values() { (heading) }
                    } @else {
                        ol #feed.transcript { (transcript.render(&events, &headings)) }
                    }
                    @if let Some(last) = later {
                        p.buttons { a href=(turn_to("after", last)) { "Later events" } a href=(call.uri.path()) { "Latest events" } }
                    }
                }
                #say data-live { (controls::say(call, &receipt, offers)?) }
            }
            .column {
                section #changes data-live aria-label="Changes" { (changes::section(call, &receipt, offers)?) }
                section #spans data-live aria-label="Spans" {
                    h2 { "Spans " a.aside href={ "/traces/" (id.trace()) } { "the whole trace" } }
                    (waterfall::of_events(id.trace(), &events, !receipt.status.is_final() && later.is_none()))
                }
                section #config data-live aria-label="Config" { (receipt::config(&receipt)) }
            }
        }
    };
    frame.header = Some(modeline(&receipt));
    let live = if later.is_none() {
        Live::Feed(link("/live", &[("view", "transcript"), ("cycle", &whole)]))
    } else {
        Live::Refresh(2000)
    };
    let title = format!("{} {}", receipt.mark(), one_line(receipt.task(), 60));
    frame.show(&with_count(controls::open_requests(&receipt), &title), live, main)
}

fn modeline(receipt: &Receipt) -> Markup {
    html! {
        header.modeline #modeline data-live {
            a.back href="/" aria-label="Inbox" { "‹" }
            (graded_dot(receipt.status, receipt.evidence.as_ref()))
            @if controls::open_requests(receipt) > 0 { a.asks href="#asks" { "Waiting" } }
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
