//! Where each report is filed, and where to look for those that can change how it is counted.
//!
//! Whenever a rule in `calls.rs` or `sums.rs` compares two reports, each must find the other here, or share a key.
//! Finding too many only costs time.

use std::ops::RangeInclusive;

use spine_core::{SpanId, Time};
use spine_timeline::derived::{Mark, Scope, Search, Tag};

use crate::{
    keys::Report,
    period::{EARLIEST, LATEST},
    sums::WRAPPER_DELAY,
};

pub const ALWAYS: RangeInclusive<Time> = EARLIEST..=LATEST;
/// Every report of a session or a trace.
pub const REPORT: Tag = Tag::numbered(0);
pub const SUM: Tag = Tag::numbered(1);
pub const AGENT_PRICE: Tag = Tag::numbered(2);
/// Filed under the session that was forked.
pub const FORK: Tag = Tag::numbered(3);
/// A report of which another session has a copy.
pub const COPIED: Tag = Tag::numbered(4);

pub fn turn(id: &str) -> Tag {
    Tag::of("turn", id)
}

fn sum_of_turn(id: &str) -> Tag {
    Tag::of("sum", id)
}

fn span(id: SpanId) -> Tag {
    Tag::of("span", id.0)
}

fn child_of(id: SpanId) -> Tag {
    Tag::of("child", id.0)
}

pub fn counts(report: &Report) -> Tag {
    Tag::of("counts", report.counts().map(u64::to_le_bytes).as_flattened())
}

pub fn all(scope: Scope, tag: Tag) -> Search {
    Search { scope, tag, began: ALWAYS, at: ALWAYS }
}

pub fn session_of(report: &Report) -> Option<Scope> {
    report.body.session_id.as_ref().map(Scope::of)
}

pub fn trace_of(report: &Report) -> Option<Scope> {
    report.sent_trace().map(|trace| Scope::of(trace.0))
}

pub fn marks(report: &Report) -> Vec<Mark> {
    let (body, session, trace) = (&report.body, session_of(report), trace_of(report));
    let mark = |scope, tag| Mark { scope, tag, began: report.began(), at: report.at };
    let mut marks = Vec::new();
    for scope in session.into_iter().chain(trace) {
        marks.push(mark(scope, REPORT));
        if report.is_sum() {
            marks.push(Mark { at: report.until(), ..mark(scope, SUM) });
        }
    }
    if session.is_some() || report.trace.is_some() {
        marks.push(mark(report.scope(), counts(report)));
    }
    if let Some(session) = session {
        if let Some(id) = &body.turn_id {
            marks.push(mark(session, turn(id)));
            if report.is_sum() {
                marks.push(mark(session, sum_of_turn(id)));
            }
        }
        if body.agent_price.is_some() {
            marks.push(mark(session, AGENT_PRICE));
        }
    }
    if let Some(fork) = &body.forked_from {
        marks.push(mark(Scope::of(&fork.session_id), FORK));
    }
    if let Some(trace) = trace {
        marks.push(Mark { at: report.began(), ..mark(trace, REPORT) });
        if report.is_span() {
            marks.extend(session.map(|_| mark(trace, counts(report))));
            marks.extend(report.span.map(|id| mark(trace, span(id))));
            marks.extend(report.parent.into_iter().chain(body.ancestor).map(|id| mark(trace, child_of(id))));
        }
    }
    marks
}

/// Finds the sums of `scope` that may include this report, and if it is a sum, the reports that it may include.
pub fn around_sums(report: &Report, scope: Scope) -> Vec<Search> {
    let (first, last) = (report.began().min(report.at), report.began().max(report.at));
    let mut searches = vec![Search { scope, tag: SUM, began: EARLIEST..=last, at: first..=LATEST }];
    searches.extend(report.body.turn_id.as_ref().map(|id| all(scope, sum_of_turn(id))));
    if report.is_sum() {
        searches.push(Search { at: first..=report.until(), ..all(scope, REPORT) });
        searches.extend(report.body.turn_id.as_ref().map(|id| all(scope, turn(id))));
    }
    searches
}

/// Finds the spans just above and below this one, and those with its counts that it lies within or around.
pub fn around_span(report: &Report) -> Vec<Search> {
    let Some(scope) = trace_of(report).filter(|_| report.is_span()) else { return Vec::new() };
    let (tag, began, at) = (counts(report), report.began(), report.at);
    let mut searches = vec![
        Search { scope, tag, began: EARLIEST..=began, at: at..=at.plus(WRAPPER_DELAY) },
        Search { scope, tag, began: began..=LATEST, at: began.max(at.minus(WRAPPER_DELAY))..=at },
    ];
    searches.extend(report.span.map(|id| all(scope, child_of(id))));
    searches.extend(
        [report.span, report.parent, report.body.ancestor]
            .into_iter()
            .flatten()
            .map(|id| all(scope, span(id))),
    );
    searches
}
