//! The list of cycles: what is under way, and then the rest.

use std::path::Path;

use maud::{Markup, html};
use spine_core::{
    Event, Receipt, Status,
    kinds::Scope,
    text::{compact, grouped, one_line},
};
use spine_timeline::derived::{CycleFilter, Stage};

use super::{
    Frame, Live, cycle_filters, forms,
    parts::{ago, chips, cycle_url, graded_dot},
    transcript,
};
use crate::{
    call::{Answer, Call},
    listing::{Listing, SEARCH_REACH},
    problem::Problem,
};

const PAGE: usize = 40;

const MAX_UNFINISHED: usize = 200;
const FILTERS: &[&str] =
    &["status", "agent", "host", "project", "requester", "model", "label", "since", "until"];

#[derive(Default)]
struct Groups {
    running: Vec<Receipt>,
    rest: Vec<Receipt>,
    /// The last cycle that this page covers, if there may be earlier ones.
    last: Option<String>,
}

fn groups(call: &Call<'_>, listing: &Listing) -> Result<Groups, Problem> {
    // A later page works out what the first has on top too, so as not to repeat it.
    let (filter, mut groups) = (CycleFilter { below: None, ..listing.filter.clone() }, Groups::default());
    if filter.stage.is_none() {
        let unfinished = CycleFilter { stage: Some(Stage::Unfinished), ..filter.clone() };
        let unfinished = listing
            .receipts(call, &unfinished, MAX_UNFINISHED)?
            .into_iter()
            .filter(|receipt| !receipt.status.is_final());
        groups.running = unfinished.collect();
        groups.running.sort_by_key(|receipt| receipt.status == Status::Queued);
    }
    let shown: Vec<_> = groups.running.iter().map(|receipt| receipt.id).collect();
    groups.rest =
        listing.receipts(call, &CycleFilter { except: shown, ..listing.filter.clone() }, PAGE + 1)?;
    if listing.filter.below.is_some() {
        groups.running.clear();
    }
    if groups.rest.len() > PAGE {
        groups.rest.truncate(PAGE);
        groups.last = groups.rest.last().map(|receipt| receipt.id.to_string());
    }
    Ok(groups)
}

pub fn page(call: &Call<'_>) -> Answer {
    let (frame, query, may_act) =
        (Frame::new(call, "/cycles")?, &call.query, call.bearer.scope.allows(Scope::Dispatch));
    let filters = cycle_filters::form(call)?;
    let listing = match cycle_filters::listing(call) {
        Ok(listing) => listing,
        Err(problem) => {
            return frame.refuse("Cycles", html! { (filters) (chips(query, "/cycles", FILTERS)) }, problem);
        }
    };
    let Groups { running, rest, last } = groups(call, &listing)?;
    let empty = running.is_empty() && rest.is_empty();
    let filtered = FILTERS.iter().chain(&["q", "before"]).any(|key| query.get(key).is_some());
    let rest_title = if running.is_empty() { "Cycles" } else { "Earlier" };
    let main = html! {
        h1.unseen { "Cycles" }
        (filters)
        @if may_act && !call.is_refresh() {
            (forms::new_task(call, running.iter().chain(&rest), empty && !filtered)?)
        }
        (chips(query, "/cycles", FILTERS))
        #cycles data-live {
            @for (id, title, receipts) in [("running", "Under way", &running), ("rest", rest_title, &rest)] {
                @if !receipts.is_empty() {
                    section #(id) aria-label=(title) {
                        h2 { (title) @if id != "rest" { " " span.count { (receipts.len()) } } }
                        ol.cycles { @for receipt in receipts { (row(call, receipt, listing.hits.get(&receipt.id))) } }
                    }
                }
            }
            @if empty && filtered {
                p.empty {
                    "No cycle matches. " a href="/cycles" { "Clear the filters" } ", or look at the "
                    a href=(query.link("/timeline", &[("q", ""), ("before", ""), ("model", ""), ("status", "")])) { "timeline" }
                    ", which also has calls that belong to no cycle."
                }
            } @else if empty {
                p.empty {
                    "No cycles yet. Give an agent a task here or with " code { "spine run" } ", or bring in past sessions with " code { "spine import" } "."
                }
            }
            @if listing.cut_short {
                p.dim { "Only the latest " (grouped(SEARCH_REACH as u64)) " matching events were looked at. Add a word to reach further back." }
            }
            @if let Some(last) = last { p { a href=(query.link("/cycles", &[("before", &last)])) { "Older cycles" } } }
        }
    };

    frame.show("Cycles", Live::Refresh(500), main)
}

/// `hit` is its match for the search.
pub fn row(call: &Call<'_>, receipt: &Receipt, hit: Option<&Event>) -> Markup {
    let task = one_line(receipt.task(), 160);
    let hit = hit.zip(call.query.get("q"));
    let excerpt = hit.and_then(|(event, text)| call.app.timeline.excerpt(event.clone(), text).ok());
    let url = hit.map_or_else(
        || cycle_url(receipt.id),
        |(event, _)| cycle_url(receipt.id) + &transcript::place_of(event),
    );
    let detail = match receipt.status {
        Status::Waiting => match receipt.approvals.pending.first() {
            Some(request) => Some(format!("asks: {}", request.action)),
            None => receipt.waiting_for.as_ref().map(|why| why.message.clone()),
        },
        Status::Queued => {
            receipt.waiting_for.as_ref().filter(|why| why.until.is_some()).map(|why| why.message.clone())
        }
        Status::Failed => receipt.error.clone(),
        _ => None,
    };
    let folder = receipt.project.as_deref().unwrap_or(&receipt.config.requested.cwd);
    let folder = Path::file_name(folder).map(|name| name.to_string_lossy().into_owned());
    let labels = [Some(receipt.agent.clone()), receipt.model.clone(), folder].into_iter().flatten();
    html! {
        li id={ "cycle-" (receipt.id) } {
            (graded_dot(receipt.status, receipt.evidence.as_ref()))
            a.task href=(url) data-row { @if task.is_empty() { (receipt.id.short()) } @else { (task) } }
            span.state.(receipt.status).doubtful[receipt.status.needs_a_look(receipt.evidence.as_ref())] { (receipt.word().replace('_', " ")) }
            span.labels { (one_line(&labels.collect::<Vec<_>>().join(" · "), 100)) }
            span.age { (ago(receipt.finished_at.unwrap_or(receipt.queued_at), &call.zone)) }
            span.tokens title="tokens" { (compact(receipt.spend.usage.tokens.total())) }
            span.cost { (receipt.spend.cost_text()) }
            @if let Some(detail) = excerpt.or(detail) { span.detail { (one_line(&detail, 200)) } }
        }
    }
}
