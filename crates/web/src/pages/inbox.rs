//! The home page: what waits for a person, each with its action, and then what is under way.

use std::collections::HashSet;

use axum::{
    http::StatusCode,
    response::{IntoResponse, Redirect},
};
use maud::{Markup, html};
use spine_core::{
    CycleId, Receipt, Result, Status,
    job_receipt::JobReceipt,
    kinds::Scope,
    text::{counted, one_line},
};
use spine_digest::inbox::{Item, Kind, start_of_inbox};
use spine_timeline::{
    derived::{CycleFilter, Stage},
    now,
};

use super::{
    Frame, Live, advice,
    controls::{self, Offers},
    cycles, forms,
    job_controls::{self, JobOffers, button},
    jobs,
    parts::{ago, cycle_url, with_count},
};
use crate::{
    call::{Answer, Call, Params},
    listing,
    problem::Refuse,
};

const MAX_ITEMS: usize = 50;
const MAX_UNDER_WAY: usize = 50;

pub fn page(call: &Call<'_>) -> Answer {
    // The list of cycles was once at this path, and its filters are in bookmarks and old digests.
    if listing::KEYS.iter().any(|key| *key != "tz" && call.query.get(key).is_some()) {
        return cycles::page(call);
    }
    let (frame, app, may_act) = (Frame::new(call, "/")?, call.app, call.bearer.scope.allows(Scope::Dispatch));
    let (items, unread) = start_of_inbox(app, &app.config.digest_setup(spine_app::USUAL_URL), MAX_ITEMS)?;
    let count = items.len() + unread;
    let (jobs, running) = under_way(call, &items)?;
    let is_unused = app.timeline.cycles(Some(1))?.is_empty();
    let main = html! {
        h1.unseen { "Inbox" }
        @if may_act && !call.is_refresh() { (forms::new_task(call, running.iter(), is_unused)?) }
        #inbox data-live data-stay {
            @if items.is_empty() {
                p.empty { "Nothing needs you." @if is_unused { " No cycles yet. Give an agent a task here or with " code { "spine run" } "." } }
            } @else {
                section #attention aria-label="Needs you" {
                    h2 { @if may_act { "Needs you " } @else { "Needs someone " } span.count { (count) } }
                    ol.inbox { @for item in items.iter().take(MAX_ITEMS) { (entry(call, item)?) } }
                    @if count > MAX_ITEMS { p.dim { "And " (counted((count - MAX_ITEMS) as u64, "more item")) ", which move up as these are settled." } }
                }
            }
            @if !jobs.is_empty() || !running.is_empty() {
                section #running aria-label="Under way" {
                    h2 { "Under way" }
                    ol.cycles {
                        @for job in &jobs { (jobs::row(call, job)) }
                        @for receipt in &running { (cycles::row(call, receipt, None)) }
                    }
                }
            }
        }
        p.buttons.dim { a href="/cycles" { "All cycles" } a href="/jobs" { "All jobs" } }
    };
    frame.show(&with_count(count, "Inbox"), Live::Refresh(1000), main)
}

/// The jobs, and the cycles of no job, that have not stopped and need nobody.
fn under_way(call: &Call<'_>, items: &[Item]) -> Result<(Vec<JobReceipt>, Vec<Receipt>)> {
    let (app, listed) =
        (call.app, HashSet::<CycleId>::from_iter(items.iter().filter_map(|item| item.id.parse().ok())));
    let open = app
        .open_jobs()?
        .into_iter()
        .filter(|job| job.stopped().is_none() && !listed.contains(&job.id.as_cycle()));
    let jobs = open.filter_map(|job| app.job(job.id).ok()).take(MAX_UNDER_WAY).collect();
    let heads = app.ledger.cycles(
        &app.timeline,
        &CycleFilter { stage: Some(Stage::Unfinished), ..CycleFilter::default() },
        None,
    )?;
    let receipts = heads
        .into_iter()
        .rev()
        .filter(|head| !listed.contains(&head.id))
        .filter_map(|head| app.receipt(head.id).ok());
    let mut running = Vec::from_iter(
        receipts.filter(|receipt| receipt.job.is_none() && !receipt.status.is_final()).take(MAX_UNDER_WAY),
    );
    running.sort_by_key(|receipt| receipt.status != Status::Running);
    Ok((jobs, running))
}

fn entry(call: &Call<'_>, item: &Item) -> Result<Markup> {
    let (app, may_act) = (call.app, call.bearer.scope.allows(Scope::Dispatch));
    let name = format!(
        "{:.12}",
        blake3::hash(format!("{} {} {:?}", item.kind, item.id, item.cycle).as_bytes()).to_hex().as_str()
    );
    let receipt = item.cycle.map(|id| app.receipt(id)).transpose()?;
    let asking = receipt.as_ref().filter(|_| matches!(item.kind, Kind::Approval | Kind::Question));
    Ok(html! {
        li id={ "item-" (name) } {
            p {
                span.kind.(item.tone) { (item.kind.as_str().replace('_', " ")) } " "
                // What it asks follows in full.
                a href=(item.path) data-row { @match asking { Some(receipt) => { (receipt.agent) ": " (one_line(receipt.task(), 120)) }, None => (item.summary) } }
                @if now().since(item.since).as_secs() >= 60 { " " span.dim { (ago(item.since, &call.zone)) } }
            }
            @if let Some(receipt) = asking {
                @for request in &receipt.approvals.pending { (controls::approval(receipt, request, may_act)) }
                @if let Some(asked) = receipt.open_question() { (controls::question(receipt, asked, Offers::of(call, receipt.id)?.instructing)) }
            } @else {
                .buttons.decisions {
                    @if item.kind == Kind::Ready { a.button href={ (item.path) "#changes" } { "Review" } }
                    @match (item.job, &receipt) {
                        (Some(id), _) => {
                            @let job = app.job(id)?;
                            @let offers = JobOffers::of(call, &job)?;
                            @if offers.building { a.button href={ (item.path) "#asks" } { "Read the plan" } }
                            // Doubtful work is merged only from its own page, where the doubt is shown.
                            (job_controls::of_job(&job, JobOffers { merging: offers.merging && !job.needs_accepting(), ..offers }))
                        },
                        (None, Some(receipt)) if item.kind == Kind::Ready => (job_controls::of_cycle(call, receipt)),
                        (None, Some(receipt)) => @if Offers::of(call, receipt.id)?.retrying { (button(&cycle_url(receipt.id), "retry", "Retry")) },
                        (None, None) => {},
                    }
                    @if may_act && item.can_be_dismissed {
                        form id={ "dismiss-" (name) } method="post" action="/dismiss" data-act data-weighty {
                            input type="hidden" name="id" value=(item.id);
                            button { "Dismiss" }
                        }
                    }
                }
            }
        }
    })
}

pub fn dismiss(call: &Call<'_>) -> Answer {
    let dismissed =
        call.app.dismiss(Params::parse(call.body).get("id").unwrap_or_default(), &call.bearer.name);
    dismissed.refuse(StatusCode::CONFLICT, call.app).map_err(advice::for_page)?;
    Ok(Redirect::to("/").into_response())
}
