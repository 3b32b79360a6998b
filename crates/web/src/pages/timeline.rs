//! Every source's events in one list.

use jiff::tz::TimeZone;
use maud::{Markup, html};
use serde_json::json;
use spine_app::App;
use spine_core::{
    Event, Result,
    event_summary::EventSummary,
    text::{exposed, one_line},
    words,
};
use spine_timeline::Filter;

use super::{
    Frame, Live,
    parts::{chips, clock, cycle_link, field, kept_zone, tabs, timeline_tabs},
};
use crate::{
    call::{Answer, Call, Params, link},
    filters,
};

const PAGE: usize = 150;
const FILTERS: &[&str] = &["kind", "cycle", "span", "agent", "host", "since", "until"];

words! {
    Mode { Readable = "readable", Raw = "raw", Errors = "errors" }
}

fn form(query: &Params) -> Markup {
    html! {
        .toolbar {
            (timeline_tabs("/timeline"))
            form.filters method="get" action="/timeline" role="search" {
                (kept_zone(query))
                input type="hidden" name="mode" value=[query.get("mode")];
                input type="search" name="kind" value=[query.get("kind")] placeholder="Kind, such as tool or otel.span" aria-label="Kind" autocapitalize="none" data-key="/";
                details.more {
                    summary { "Filters" }
                    .fields {
                        (field(query, "cycle", "Cycle or trace", "last")) (field(query, "span", "Span, and those below", ""))
                        (field(query, "agent", "Agent", "")) (field(query, "host", "Host", ""))
                        (field(query, "since", "Since", "2h, today, 2026-01-24T09:30")) (field(query, "until", "Until", ""))
                        button { "Apply" }
                    }
                }
            }
        }
    }
}

pub fn page(call: &Call<'_>) -> Answer {
    let (frame, app, mut query) = (Frame::new(call, "/timeline")?, call.app, call.query.clone());
    let mode = query.parsed("mode")?.unwrap_or(Mode::Readable);
    let filter = match filters::events(app, &query, &call.zone) {
        Ok(filter) => filter,
        Err(problem) => {
            return frame.refuse(
                "Timeline",
                html! { (form(&query)) (chips(&query, "/timeline", FILTERS)) },
                problem,
            );
        }
    };
    // `last` must go on meaning the same cycle in the stream.
    for (_, id) in query.0.iter_mut().filter(|(key, _)| key == "cycle") {
        *id = filter.trace.map(|trace| trace.to_string()).unwrap_or_default();
    }
    let events = app.timeline.sift(&filter, frame.before()?, PAGE)?;
    let (is_latest, filtered) = (query.get("before").is_none(), filter != Filter::default());
    let modes = [("Readable", Mode::Readable), ("Raw", Mode::Raw), ("Errors", Mode::Errors)];
    let older =
        query.link("/timeline", &[("before", &events.last().map_or(0, |last| last.seq.0).to_string())]);
    let main = html! {
        h1.unseen { "Timeline" }
        (form(&query))
        .toolbar {
            (tabs("Mode", modes.map(|(name, each)| (name, query.link("/timeline", &[("mode", each.as_str())]), each == mode))))
            @if let Some(trace) = filter.trace { a href={ "/traces/" (trace) } { "As a tree" } }
            @if is_latest { button #pause type="button" data-key="p" { "Pause" } }
            @else { a href=(query.link("/timeline", &[("before", "")])) { "Back to now" } }
        }
        (chips(&query, "/timeline", FILTERS))
        p.dim { "Events are in the order in which they reached Spine, so imported history is in order of import." }
        ol #feed.events data-newest-first { (rows(app, &events, mode, &call.zone)?) }
        p.empty.if-no-feed {
            @if mode == Mode::Errors { "No errors here. " }
            @else if let Some(name) = only_member(&filter).filter(|_| is_latest) { "Nothing has been heard from " (one_line(name, 80)) ". " }
            @else if filtered { "No event matches. " }
            @else { "Nothing has happened yet. Run a task, " code { "spine import" } " your agents' logs, or send OTLP to this server. " }
            @if is_latest { "New ones appear as they come." }
        }
        p { a #older href=(older) hidden[events.len() < PAGE] { "Older events" } }
    };
    let live = if is_latest { Live::Feed(query.link("/live", &[("view", "timeline")])) } else { Live::Never };
    frame.show("Timeline", live, main)
}

/// The agent or host, if the filter asks for nothing else, as the roster's links do.
fn only_member(filter: &Filter) -> Option<&str> {
    let rest = Filter { agent: None, host: None, ..filter.clone() };
    if rest == Filter::default() { filter.agent.as_deref().xor(filter.host.as_deref()) } else { None }
}

pub fn rows(app: &App, events: &[Event], mode: Mode, zone: &TimeZone) -> Result<Markup> {
    let mut sources = app.timeline.sources();
    Ok(html! {
        @for event in events {
            @let (summary, source) = (EventSummary::of(event), sources.of(event)?);
            li.(summary.tone) id={ "event-" (event.seq.0) } data-seq=(event.seq.0) {
                a.when href={ "/events/" (event.seq.0) } data-row { (clock(event.at, zone)) }
                span.whose {
                    @match event.trace_id {
                        Some(trace) if sources.is_of_cycle(event)? => (cycle_link(trace.into())),
                        Some(trace) => a.mono href={ "/traces/" (trace) } title="Its trace, as a tree" { (format!("{trace:.6}")) },
                        None => {},
                    }
                }
                span.agent title=[source.host.as_ref().map(|app| one_line(app, 80))] {
                    @if let Some(agent) = &source.agent { a href=(link("/timeline", &[("agent", agent)])) { (one_line(agent, 40)) } }
                }
                a.kind href=(link("/timeline", &[("kind", &event.kind)])) { (one_line(&event.kind, 100)) }
                @if mode == Mode::Raw { code.text { (exposed(&json!(event).to_string())) } }
                @else { span.text { @if summary.label != event.kind { span.label { (summary.label) } " " } (summary.text) } }
            }
        }
    })
}
