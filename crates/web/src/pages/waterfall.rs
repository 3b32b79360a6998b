//! A trace's spans as a tree, each with a bar for its time.

use std::collections::HashMap;

use maud::{Markup, html};
use spine_core::{
    Event, Payload, Seq, SpanId, Time, TraceId,
    event_summary::EventSummary,
    text::{counted, grouped, one_line},
    time::brief,
    tone::Tone,
};
use spine_timeline::{Filter, now};

use super::{Frame, Live, parts::clock};
use crate::call::{Answer, Call, link};

const PAGE: usize = 2000;
/// The style sheet indents no further.
const MAX_INDENT: usize = 8;

struct Span {
    id: SpanId,
    parent: Option<SpanId>,
    name: String,
    /// The event that is the whole span, where one is.
    whole: Option<Seq>,
    start: Time,
    end: Time,
    open: bool,
    tone: Tone,
}

fn spans(events: &[Event]) -> Vec<Span> {
    let (mut spans, mut places) = (Vec::<Span>::new(), HashMap::new());
    for (event, id) in events.iter().filter_map(|event| Some((event, event.span_id?))) {
        let span = *places.entry(id).or_insert_with(|| {
            let (name, start, end) = (String::new(), event.at, event.at);
            spans.push(Span {
                id,
                parent: None,
                name,
                whole: None,
                start,
                end,
                open: false,
                tone: Tone::Plain,
            });
            spans.len() - 1
        });
        let span = &mut spans[span];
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
                let tone = if whole.error.is_some() { Tone::Bad } else { Tone::Plain };
                (span.name, span.whole, span.end, span.tone) =
                    (whole.name, Some(event.seq), span.end.max(whole.end), tone);
                continue;
            }
            Some(
                Payload::CycleFinished(_)
                | Payload::TurnCompleted(_)
                | Payload::ToolCompleted(_)
                | Payload::CheckCompleted(_),
            ) => {
                (span.open, span.tone) = (false, EventSummary::of(event).tone);
                continue;
            }
            _ => continue,
        };
        (span.name, span.open) = (begun, true);
    }
    spans.sort_by_key(|span| span.start);
    spans
}

/// Depth first, with each span's depth. One whose parent is missing is a root, as is one of a loop.
fn as_tree(spans: &[Span]) -> Vec<(usize, &Span)> {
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

pub fn render(trace: TraceId, events: &[Event], running: bool) -> Markup {
    let mut spans = spans(events);
    for span in spans.iter_mut().filter(|span| span.open && running) {
        span.end = span.end.max(now());
    }
    let (Some(start), Some(end)) =
        (spans.iter().map(|span| span.start).min(), spans.iter().map(|span| span.end).max())
    else {
        return html! { p.dim { "No spans yet." } };
    };
    let share = |from: Time, to: Time| {
        100.0 * to.since(from).as_secs_f64() / end.since(start).as_secs_f64().max(1e-6)
    };
    let trace = trace.to_string();
    html! {
        ol.waterfall {
            @for (depth, span) in as_tree(&spans) {
                @let url = match span.whole {
                    Some(seq) => format!("/events/{}", seq.0),
                    None => link("/timeline", &[("cycle", &trace), ("span", &span.id.to_string())]),
                };
                @let length = span.end.since(span.start);
                li data-depth=(depth.min(MAX_INDENT)) {
                    a href=(url) data-row { @if span.name.trim().is_empty() { "span " (span.id) } @else { (one_line(&span.name, 120)) } }
                    svg aria-hidden="true" {
                        rect.(span.tone).open[span.open && running] rx="2" height="100%"
                            x=(format!("{:.2}%", share(start, span.start).min(99.4))) width=(format!("{:.2}%", share(span.start, span.end).max(0.6))) {}
                    }
                    span.(span.tone) {
                        @if span.tone == Tone::Bad || span.tone == Tone::Warn { "✗ " }
                        @if length.as_secs() == 0 { (length.as_millis()) "ms" } @else { (brief(length)) }
                    }
                }
            }
        }
    }
}

pub fn page(call: &Call<'_>) -> Answer {
    let (frame, trace) = (Frame::new(call, "/timeline")?, call.cycle()?.trace());
    let mut events =
        call.app.timeline.sift(&Filter { trace: Some(trace), ..Filter::default() }, frame.before()?, PAGE)?;
    let earlier = events.last().filter(|_| events.len() == PAGE).map(|first| first.seq.0.to_string());
    events.reverse();
    let main = html! {
        h1 { "Trace " span.mono.dim { (trace) } }
        #trace data-live {
            p.dim {
                @if let Some(first) = events.iter().map(|event| event.at).min() { (clock(first, &call.zone)) " · " }
                a href=(link("/timeline", &[("cycle", &trace.to_string())])) { (counted(events.len() as u64, "event")) }
                @if let Some(first) = earlier {
                    " · A page holds " (grouped(PAGE as u64)) ". " a href=(link("", &[("before", &first)])) { "Earlier events" }
                }
            }
            (render(trace, &events, false))
        }
    };
    frame.show("Trace", Live::Refresh(2000), main)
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
            let span = |(number, parent): (u8, &u8)| Span {
                id: id(number), parent: Some(id(*parent)), name: String::new(), whole: None, start: at, end: at, open: false, tone: Tone::Plain,
            };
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
