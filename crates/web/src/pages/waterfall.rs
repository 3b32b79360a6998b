//! A trace's spans as a tree, each with a bar for its time.

use std::{collections::HashMap, time::Duration};

use maud::{Markup, html};
use spine_core::{
    Event, Payload, Seq, SpanId, Time, TraceId, event_summary::EventSummary, text::one_line, time::brief,
    tone::Tone,
};
use spine_timeline::now;

use crate::call::link;

/// The style sheet indents no further.
pub const MAX_INDENT: usize = 8;
const ERROR_CHARS: usize = 300;

pub struct Span {
    pub id: SpanId,
    parent: Option<SpanId>,
    pub name: String,
    /// The event that is the whole span, where one is.
    whole: Option<Seq>,
    start: Time,
    end: Time,
    open: bool,
    tone: Tone,
    pub error: Option<String>,
}

impl Span {
    fn new(id: SpanId, at: Time) -> Self {
        Self {
            id,
            parent: None,
            name: String::new(),
            whole: None,
            start: at,
            end: at,
            open: false,
            tone: Tone::Plain,
            error: None,
        }
    }
}

/// Gathers spans from their events, which it does not keep.
#[derive(Default)]
pub struct Spans {
    spans: Vec<Span>,
    places: HashMap<SpanId, usize>,
}

impl Spans {
    pub fn add(&mut self, event: &Event) {
        let Some(id) = event.span_id else { return };
        let place = *self.places.entry(id).or_insert(self.spans.len());
        if place == self.spans.len() {
            self.spans.push(Span::new(id, event.at));
        }
        let span = &mut self.spans[place];
        span.parent = span.parent.or(event.parent_id);
        (span.start, span.end) = (span.start.min(event.at), span.end.max(event.at));
        let begun = match event.payload() {
            Some(Payload::CycleQueued(_)) => "cycle".to_owned(),
            Some(Payload::SessionImported(_)) => "session".to_owned(),
            Some(Payload::TurnStarted(turn)) => turn.subagent.unwrap_or_else(|| "turn".to_owned()),
            Some(Payload::ToolStarted(_)) => EventSummary::of(event).text,
            Some(Payload::CheckStarted(check)) => {
                format!("{}: {}", if check.of.setup { "set-up" } else { "check" }, check.command)
            }
            Some(Payload::OtelSpan(whole)) => {
                (span.name, span.whole, span.end) = (whole.name, Some(event.seq), span.end.max(whole.end));
                if let Some(error) = whole.error {
                    (span.tone, span.error) = (Tone::Bad, Some(error_text(event, &error)));
                }
                return;
            }
            Some(
                Payload::CycleFinished(_)
                | Payload::TurnCompleted(_)
                | Payload::ToolCompleted(_)
                | Payload::CheckCompleted(_),
            ) => {
                (span.open, span.tone) = (false, EventSummary::of(event).tone);
                return;
            }
            _ => return,
        };
        (span.name, span.open) = (begun, true);
    }

    /// In order of their starts. Only while the trace is `running` does a span with no end go on.
    pub fn finish(mut self, running: bool) -> Vec<Span> {
        for span in &mut self.spans {
            span.open &= running;
            if span.open {
                span.end = span.end.max(now());
            }
        }
        self.spans.sort_by_key(|span| span.start);
        self.spans
    }
}

/// Many senders leave the status's message empty, and record an exception on the span.
fn error_text(event: &Event, status: &str) -> String {
    let recorded = event.data.get("events").and_then(|events| events.as_array()).into_iter().flatten();
    let exception =
        recorded.filter_map(|event| event["attributes"]["exception.message"].as_str()).next_back();
    one_line(
        if status.trim().is_empty() { exception.unwrap_or("failed, with no message") } else { status },
        ERROR_CHARS,
    )
}

/// Depth first, with each span's depth. One whose parent is missing is a root, as is one of a loop.
pub fn as_tree(spans: &[Span]) -> Vec<(usize, &Span)> {
    let places: HashMap<SpanId, usize> =
        spans.iter().enumerate().map(|(place, span)| (span.id, place)).collect();
    let (mut children, mut roots) = (vec![Vec::new(); spans.len()], Vec::new());
    for (place, span) in spans.iter().enumerate() {
        match span.parent.and_then(|parent| places.get(&parent)) {
            Some(parent) => children[*parent].push(place),
            None => roots.push(place),
        }
    }
    let (mut seen, mut rows) = (vec![false; spans.len()], Vec::new());
    for root in roots.into_iter().chain(0..spans.len()) {
        let mut unvisited = vec![(0, root)];
        while let Some((depth, place)) = unvisited.pop() {
            if !std::mem::replace(&mut seen[place], true) {
                rows.push((depth, &spans[place]));
                unvisited.extend(children[place].iter().rev().map(|child| (depth + 1, *child)));
            }
        }
    }
    rows
}

/// The spans of one page of a cycle's events.
pub fn of_events(trace: TraceId, events: &[Event], running: bool) -> Markup {
    let mut gathered = Spans::default();
    for event in events {
        gathered.add(event);
    }
    let spans = gathered.finish(running);
    let chart = Waterfall::of(trace, &spans);
    html! {
        @if spans.is_empty() { p.dim { "No spans yet." } }
        ol.waterfall { @for (depth, span) in as_tree(&spans) { (chart.row(depth, span, false, html! {})) } }
    }
}

/// Draws spans to the scale of their whole trace.
pub struct Waterfall {
    trace: String,
    pub start: Time,
    pub length: Duration,
}

impl Waterfall {
    pub fn of(trace: TraceId, spans: &[Span]) -> Self {
        let start = spans.iter().map(|span| span.start).min().unwrap_or_else(now);
        let end = spans.iter().map(|span| span.end).max().unwrap_or(start);
        Self { trace: trace.to_string(), start, length: end.since(start) }
    }

    /// `figures` go after its time.
    pub fn row(&self, depth: usize, span: &Span, is_match: bool, figures: Markup) -> Markup {
        let share =
            |from: Time, to: Time| 100.0 * to.since(from).as_secs_f64() / self.length.as_secs_f64().max(1e-6);
        let url = match span.whole {
            Some(seq) => format!("/events/{}", seq.0),
            None => link("/timeline", &[("cycle", &self.trace), ("span", &span.id.to_string())]),
        };
        html! {
            li id=[is_match.then_some("match")] data-depth=(depth.min(MAX_INDENT)) {
                a href=(url) data-row { @if span.name.trim().is_empty() { "span " (span.id) } @else { (one_line(&span.name, 120)) } }
                svg aria-hidden="true" {
                    rect.(span.tone).open[span.open] rx="2" height="100%"
                        x=(format!("{:.2}%", share(self.start, span.start).min(99.4))) width=(format!("{:.2}%", share(span.start, span.end).max(0.6))) {}
                }
                span.(span.tone) { @if span.tone == Tone::Bad || span.tone == Tone::Warn { "✗ " } (length(span.end.since(span.start))) }
                (figures)
                @if let Some(error) = &span.error { p.error.bad { (error) } }
            }
        }
    }
}

pub fn length(length: Duration) -> String {
    if length.as_secs() == 0 { format!("{}ms", length.as_millis()) } else { brief(length) }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_span_is_shown_once_under_its_parent_whatever_the_links(parents in prop::collection::vec(0..16u8, 0..12)) {
            let (at, id) = (Time::from_micros(0), |number: u8| SpanId([number; 8]));
            let span = |(number, parent): (u8, &u8)| Span { parent: Some(id(*parent)), ..Span::new(id(number), at) };
            let spans: Vec<Span> = (0..).zip(&parents).map(span).collect();
            let rows = as_tree(&spans);
            let mut shown: Vec<SpanId> = rows.iter().map(|(_, span)| span.id).collect();
            shown.sort();
            prop_assert_eq!(shown, spans.iter().map(|span| span.id).collect::<Vec<_>>());
            for (place, (depth, span)) in rows.iter().enumerate().filter(|(_, (depth, _))| *depth > 0) {
                let above = rows[..place].iter().rev().find(|(other, _)| other < depth);
                prop_assert_eq!(above.map(|(_, parent)| parent.id), span.parent);
            }
        }
    }
}
