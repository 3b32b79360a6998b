//! One trace: its tree, with what each part of it used and cost.

use std::collections::HashMap;

use maud::{Markup, html};
use spine_app::App;
use spine_core::{
    Event, Result, Seq, SpanId, Spend, TraceId,
    kinds::LlmReported,
    text::{compact, counted, grouped, one_line},
};
use spine_timeline::Query;

use super::{
    Frame, Live,
    parts::clock,
    waterfall::{MAX_INDENT, Span, Spans, Waterfall, as_tree, length},
};
use crate::call::{Answer, Call, link};

const PAGE: usize = 1000;
const BATCH: usize = 5000;
const MAX_EVENTS: usize = 50_000;

/// A parent is sent after its children, so a tree needs the whole trace however few of its rows are shown.
pub struct Trace {
    pub spans: Vec<Span>,
    pub reports: Vec<Event>,
    pub events: usize,
    /// Earlier events were left unread.
    pub is_cut: bool,
}

impl Trace {
    /// From its latest `most` events, in batches, so that they are never all in memory.
    pub fn read(app: &App, trace: TraceId, most: usize) -> Result<Self> {
        let (mut spans, mut reports, mut events, mut until) = (Spans::default(), Vec::new(), 0, None);
        let is_cut = loop {
            let limit = BATCH.min(most - events);
            let batch = app.timeline.read(&Query { until, ..Query::cycle(trace.into()) }.newest(limit))?;
            let is_last = batch.len() < limit;
            (events, until) = (events + batch.len(), batch.last().map(|last| Seq(last.seq.0 - 1)));
            for event in batch.into_iter().rev() {
                spans.add(&event);
                if event.kind == LlmReported::KIND {
                    reports.push(event);
                }
            }
            if is_last || events == most {
                break !is_last;
            }
        };
        Ok(Self { spans: spans.finish(false), reports, events, is_cut })
    }
}

pub fn page(call: &Call<'_>) -> Answer {
    let (frame, app, id) = (Frame::new(call, "/timeline")?, call.app, call.cycle()?.trace());
    let Trace { spans, reports, events, is_cut } = Trace::read(app, id, MAX_EVENTS)?;
    let (rows, chart, total) = (as_tree(&spans), Waterfall::of(id, &spans), app.ledger.spend_of(&reports)?);
    let found = match call.query.parsed("at")? {
        Some(seq) => {
            app.timeline.read(&Query { seqs: Some(vec![Seq(seq)]), ..Query::cycle(id.into()) })?.pop()
        }
        None => None,
    };
    let found = found.and_then(|event| rows.iter().position(|(_, span)| Some(span.id) == event.span_id));
    let pages = rows.len().div_ceil(PAGE).max(1);
    let page = call.query.parsed("page")?.unwrap_or(found.unwrap_or(0) / PAGE + 1).clamp(1, pages);
    let first = (page - 1) * PAGE;
    let shown = ancestors(&rows, first).into_iter().chain(first..rows.len().min(first + PAGE));
    let (usage, failed) =
        (Usage::of(&rows, reports), spans.iter().filter(|span| span.error.is_some()).count());
    let turn_to = |page: usize| call.query.link(call.uri.path(), &[("at", ""), ("page", &page.to_string())]);
    let name = rows.first().map_or_else(String::new, |(_, root)| one_line(&root.name, 120));
    let main = html! {
        #trace data-live {
            h1 { "Trace " (name) }
            p.dim {
                span.mono { (id) } " · " (clock(chart.start, &call.zone)) " · "
                a href=(link("/timeline", &[("cycle", &id.to_string())])) { (counted(events as u64, "event")) }
                " · " a href="/traces" { "all traces" }
            }
            dl.figures {
                div { dt { "Cost" } dd { (total.cost_text()) } }
                div { dt { "Tokens" } dd { (compact(total.usage.tokens.total())) } }
                div { dt { "Time" } dd { (length(chart.length)) } }
                div { dt { "Spans" } dd { (grouped(spans.len() as u64)) } }
                @if failed > 0 { div { dt { "Failed" } dd.bad { (grouped(failed as u64)) } } }
            }
            @if is_cut { p.warn { "The tree and its figures cover only the latest " (grouped(MAX_EVENTS as u64)) " events." } }
            @if page > 1 { p { a href=(turn_to(page - 1)) { "Earlier spans" } } }
            ol.waterfall.priced {
                @for place in shown {
                    (chart.row(rows[place].0, rows[place].1, Some(place) == found, figures(app.ledger.spend_of(usage.within(&rows, place))?)))
                }
            }
            @if page < pages { p { a href=(turn_to(page + 1)) { "Later spans" } span.dim { " · page " (page) " of " (pages) } } }
        }
    };
    frame.show("Trace", Live::Refresh(2000), main)
}

fn figures(spend: Spend) -> Markup {
    html! {
        @if spend.usage.calls > 0 {
            span.tokens { (compact(spend.usage.tokens.total())) " tokens" }
            span.cost { (spend.cost_text()) }
        }
    }
}

/// The rows that one is nested in, outermost first. A page starts with them, so that its first row keeps its place.
fn ancestors(rows: &[(usize, &Span)], place: usize) -> Vec<usize> {
    let (mut found, mut depth) = (Vec::new(), rows.get(place).map_or(0, |(depth, _)| *depth));
    for above in (0..place.min(rows.len())).rev() {
        if rows[above].0 < depth {
            depth = rows[above].0;
            // Deeper ones are not indented any further.
            if depth <= MAX_INDENT {
                found.push(above);
            }
        }
    }
    found.reverse();
    found
}

/// The usage reports in the order of the tree's rows, so that those of a span and all below it lie together.
struct Usage {
    reports: Vec<Event>,
    /// Each report's row.
    places: Vec<usize>,
}

impl Usage {
    fn of(rows: &[(usize, &Span)], mut reports: Vec<Event>) -> Self {
        let places: HashMap<SpanId, usize> =
            rows.iter().enumerate().map(|(place, (_, span))| (span.id, place)).collect();
        let place_of =
            |report: &Event| report.span_id.and_then(|span| places.get(&span).copied()).unwrap_or(usize::MAX);
        reports.sort_by_cached_key(place_of);
        Self { places: reports.iter().map(place_of).collect(), reports }
    }

    /// Beyond the deepest indent a span has only its own, which bounds how often a report is counted.
    fn within(&self, rows: &[(usize, &Span)], place: usize) -> &[Event] {
        let depth = rows[place].0;
        let below =
            rows[place + 1..].iter().take_while(|(other, _)| *other > depth && depth < MAX_INDENT).count();
        &self.reports[self.places.partition_point(|row| *row < place)
            ..self.places.partition_point(|row| *row <= place + below)]
    }
}
