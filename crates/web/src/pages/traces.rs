//! The traces that came by OTLP, newest first.

use std::collections::HashSet;

use axum::http::StatusCode;
use maud::{Markup, html};
use spine_core::{
    Event, Seq, TraceId,
    kinds::OtelSpan,
    text::{compact, counted, grouped, one_line},
};
use spine_timeline::{Filter, Query};

use super::{
    Frame, Live,
    parts::{ago, chips, field, kept_zone, timeline_tabs},
    trace::Trace,
    waterfall::{Waterfall, as_tree, length},
};
use crate::{
    call::{Answer, Call},
    filters,
    listing::SEARCH_REACH,
    problem::{Problem, Refuse},
};

const PAGE: usize = 30;
/// A page ends early once it has read this many events, so that long traces make it shorter and not slower.
const MAX_READ: usize = 5000;
const EVENTS_A_TRACE: usize = 1000;
const BATCH: usize = 100;
const FILTERS: &[&str] = &["agent", "since", "until", "errors"];

#[derive(Default)]
struct Rows {
    rows: Vec<Markup>,
    seen: HashSet<TraceId>,
    read: usize,
    /// Where the next page starts, if there is one.
    older: Option<Seq>,
    /// The search has matches beyond its reach.
    cut_short: bool,
}

impl Rows {
    fn is_full(&self) -> bool {
        self.rows.len() >= PAGE || self.read >= MAX_READ
    }

    /// Each trace is listed at its latest span that passes the filter.
    fn filtered(call: &Call<'_>, filter: &Filter, before: Seq) -> Result<Self, Problem> {
        let (timeline, mut rows, mut next) = (&call.app.timeline, Self::default(), before);
        loop {
            let spans = timeline.sift(filter, next, BATCH)?;
            for span in &spans {
                if let Some(trace) = span.trace_id.filter(|trace| rows.seen.insert(*trace))
                    && !is_on_earlier_page(call, filter, trace, before)?
                {
                    if rows.is_full() {
                        rows.older = Some(next);
                        return Ok(rows);
                    }
                    rows.add(call, trace, span, None)?;
                }
                (next, rows.read) = (span.seq, rows.read + 1);
            }
            if spans.len() < BATCH {
                return Ok(rows);
            }
            if rows.read >= MAX_READ {
                rows.older = Some(next);
                return Ok(rows);
            }
        }
    }

    fn searched(call: &Call<'_>, filter: &Filter, text: &str, before: Seq) -> Result<Self, Problem> {
        let timeline = &call.app.timeline;
        let (hits, cut_short) =
            timeline.search_traces(text, SEARCH_REACH).refuse(StatusCode::BAD_REQUEST, call.app)?;
        let mut rows = Self { cut_short, ..Self::default() };
        // An id is in no event's words.
        let named = match text.parse::<TraceId>() {
            Ok(trace) => timeline.read(&Query::cycle(trace.into()).newest(1))?,
            Err(_) => Vec::new(),
        };
        for hit in
            named.into_iter().chain(hits).filter(|hit| hit.kind.starts_with("otel.") && hit.seq < before)
        {
            let Some(trace) = hit.trace_id.filter(|trace| rows.seen.insert(*trace)) else { continue };
            if rows.is_full() {
                rows.older = Some(Seq(hit.seq.0 + 1));
                break;
            }
            rows.read += BATCH;
            if !timeline.sift(&Filter { trace: Some(trace), ..filter.clone() }, Seq(i64::MAX), 1)?.is_empty()
            {
                rows.add(call, trace, &hit, Some(timeline.excerpt(hit.clone(), text)?))?;
            }
        }
        Ok(rows)
    }

    fn add(
        &mut self,
        call: &Call<'_>,
        id: TraceId,
        event: &Event,
        excerpt: Option<String>,
    ) -> Result<(), Problem> {
        let Trace { spans, reports, events, is_cut } = Trace::read(call.app, id, EVENTS_A_TRACE)?;
        let (spend, chart) = (call.app.ledger.spend_of(&reports)?, Waterfall::of(id, &spans));
        let name = as_tree(&spans).first().map_or_else(String::new, |(_, root)| one_line(&root.name, 120));
        let (error, agent) =
            (spans.iter().find_map(|span| span.error.clone()), call.app.timeline.sources().of(event)?.agent);
        let at_least = if is_cut { "≥ " } else { "" };
        self.read += events;
        self.rows.push(html! {
            li id={ "trace-" (id) } {
                @let (class, state) = if error.is_some() { ("failed", "has errors") } else { ("completed", "no errors") };
                span.dot.(class) role="img" aria-label=(state) title=(state) {}
                a.task href={ "/traces/" (id) @if excerpt.is_some() { "?at=" (event.seq.0) "#match" } } data-row {
                    @if name.is_empty() { (id) } @else { (name) }
                }
                span.state { (at_least) (counted(spans.len() as u64, "span")) }
                span.labels { @if let Some(agent) = agent { (one_line(&agent, 60)) " · " } (length(chart.length)) }
                span.age { (ago(chart.start, &call.zone)) }
                span.tokens title="tokens" { (compact(spend.usage.tokens.total())) }
                span.cost { (at_least) (spend.cost_text()) }
                @if let Some(detail) = excerpt.or(error) { span.detail { (detail) } }
            }
        });
        Ok(())
    }
}

fn is_on_earlier_page(
    call: &Call<'_>,
    filter: &Filter,
    trace: TraceId,
    before: Seq,
) -> Result<bool, Problem> {
    if call.query.get("before").is_none() {
        return Ok(false);
    }
    let latest =
        call.app.timeline.sift(&Filter { trace: Some(trace), ..filter.clone() }, Seq(i64::MAX), 1)?;
    Ok(latest.first().is_some_and(|span| span.seq >= before))
}

fn rows(call: &Call<'_>, before: Seq) -> Result<Rows, Problem> {
    let filter = Filter {
        kind: Some(OtelSpan::KIND.to_owned()),
        ..filters::events(call.app, &call.query, &call.zone)?
    };
    match call.query.get("q") {
        Some(text) => Rows::searched(call, &filter, text, before),
        None => Rows::filtered(call, &filter, before),
    }
}

pub fn page(call: &Call<'_>) -> Answer {
    let (frame, query) = (Frame::new(call, "/timeline")?, &call.query);
    let form = html! {
        .toolbar {
            (timeline_tabs("/traces"))
            form.filters method="get" action="/traces" role="search" {
                (kept_zone(query))
                input type="search" name="q" value=[query.get("q")] placeholder="Words in a span, or an id" aria-label="Search" data-key="/";
                details.more {
                    summary { "Filters" }
                    .fields {
                        (field(query, "agent", "Agent or service", ""))
                        (field(query, "since", "Since", "2h, today, 2026-01-24")) (field(query, "until", "Until", ""))
                        p.switches { label { input type="checkbox" name="errors" value="true" checked[query.get("errors") == Some("true")]; " With errors" } }
                        button { "Apply" }
                    }
                }
            }
        }
        (chips(query, "/traces", FILTERS))
    };
    let Rows { rows, older, cut_short, .. } = match rows(call, frame.before()?) {
        Ok(rows) => rows,
        Err(problem) => return frame.refuse("Traces", form, problem),
    };
    let is_filtered = FILTERS.iter().chain(&["q", "before"]).any(|key| query.get(key).is_some());
    let main = html! {
        h1.unseen { "Traces" }
        (form)
        #traces data-live {
            ol.cycles { @for row in &rows { (row) } }
            @if rows.is_empty() && older.is_none() {
                p.empty { @if is_filtered { "No trace matches." } @else { "No trace has come yet. Send OTLP to this server, at " code { "/v1/traces" } "." } }
            }
            @if cut_short {
                p.dim { "Only the latest " (grouped(SEARCH_REACH as u64)) " matching events were looked at. Add a word to reach further back." }
            }
            @if let Some(older) = older { p { a href=(query.link("/traces", &[("before", &older.0.to_string())])) { "Older traces" } } }
        }
    };
    frame.show("Traces", Live::Refresh(5000), main)
}
