//! Spans that add up other calls. A sum counts only where none of its calls is reported.

use std::collections::{HashMap, HashSet};

use spine_core::{
    Tokens,
    kinds::{Extent, LlmReported},
};

use crate::keys::Report;

/// The reports that stand for calls. `reports` must be sorted.
pub fn resolve(reports: Vec<Report>) -> Vec<Report> {
    let is_span = |report: &Report| report.body.source == LlmReported::OTLP_SPAN;
    let mut children: HashMap<_, Vec<&Report>> = HashMap::new();
    for report in reports.iter().filter(|report| is_span(report)) {
        if let Some(parent) = report.trace.zip(report.parent) {
            children.entry(parent).or_default().push(report);
        }
    }
    // The spans whose usage repeats their own children's.
    let parents: HashSet<_> = (reports.iter().filter(|report| is_span(report)))
        .filter_map(|report| {
            report
                .trace
                .zip(report.span)
                .filter(|span| children.get(span).is_some_and(|children| repeats(report, children)))
        })
        .collect();
    let (mut sums, mut parts, mut calls) = (Vec::new(), Vec::new(), Vec::new());
    for report in reports {
        // Two layers of instrumentation give one call a span each.
        let wraps =
            is_span(&report) && report.trace.zip(report.span).is_some_and(|span| parents.contains(&span));
        match report.body.extent {
            Some(Extent::Part) => parts.push(report),
            Some(Extent::Sum) => sums.push(report),
            None if wraps => sums.push(report),
            None => calls.push(report),
        }
    }
    // Innermost first, so that an agent's sum can stand in for its calls and still cover its own parent's.
    let wraps = |sum: &Report| sum.trace.zip(sum.span).is_some_and(|span| parents.contains(&span));
    sums.sort_by_key(|sum| (sum.at.since(sum.body.began.unwrap_or(sum.at)), wraps(sum)));
    let all_sums: Vec<_> = sums.iter().map(|sum| (sum.trace, sum.span, sum.parent)).collect();
    for sum in sums {
        let mut total = Tokens::default();
        for part in parts.iter().filter(|part| holds(&sum, part)) {
            total += part.body.usage;
        }
        if total == sum.body.usage {
            calls.extend(parts.extract_if(.., |part| holds(&sum, part)).map(|part| adopted(part, &sum)));
            continue;
        }
        let siblings: HashSet<_> = (all_sums.iter())
            .filter(|(trace, span, parent)| (*trace, *parent) == (sum.trace, sum.parent) && *span != sum.span)
            .filter_map(|(_, span, _)| *span)
            .collect();
        // Calls that are its siblings, or under a sibling, are not part of it, even if their times overlap.
        let beside = |call: &Report| {
            is_span(call)
                && call.trace == sum.trace
                && (call.parent == sum.parent || call.parent.is_some_and(|parent| siblings.contains(&parent)))
        };
        let within: Vec<&Report> = calls
            .iter()
            .filter(|call| (began_in(&sum, call) || shares_turn(&sum, call)) && !beside(call))
            .collect();
        if !wraps(&sum) && !repeats(&sum, &within) {
            calls.push(sum);
        }
    }
    calls.sort();
    calls
}

/// Whether `outer` includes some of `inner`. An embedding inside an agent's span is no part of that span's sum,
/// and a call with a response of its own is not the one inside it.
fn repeats(outer: &Report, inner: &[&Report]) -> bool {
    let (ours, mut total) = (&outer.body, Tokens::default());
    let is_other_call = |theirs: &LlmReported| {
        ours.extent.is_none()
            && ours.response_id.as_ref().zip(theirs.response_id.as_ref()).is_some_and(|(a, b)| a != b)
    };
    let mut same_model = false;
    for theirs in inner.iter().map(|report| &report.body).filter(|theirs| !is_other_call(theirs)) {
        total += theirs.usage;
        // One may name the model as requested, and the other with its date.
        same_model |= ours
            .model
            .as_ref()
            .zip(theirs.model.as_ref())
            .is_none_or(|(a, b)| a.starts_with(b) || b.starts_with(a));
    }
    same_model || (total.total() > 0 && total.total() >= ours.usage.total())
}

/// Looks at when the call began too, since a child's span can end a moment after its parent's.
fn began_in(sum: &Report, call: &Report) -> bool {
    if holds(sum, call) {
        return true;
    }
    let is_call_in_trace = call.body.extent.is_none() && sum.trace.is_some() && call.trace == sum.trace;
    is_call_in_trace
        && call.body.began.is_some_and(|began| (sum.body.began.unwrap_or(sum.at)..sum.at).contains(&began))
}

fn during(sum: &Report, call: &Report) -> bool {
    (sum.body.began.unwrap_or(sum.at)..=sum.at).contains(&call.at)
}

fn holds(sum: &Report, call: &Report) -> bool {
    call.trace == sum.trace && during(sum, call)
}

fn shares_turn(sum: &Report, call: &Report) -> bool {
    let same_turn =
        sum.body.turn_id.as_ref().zip(call.body.turn_id.as_ref()).map(|(ours, theirs)| ours == theirs);
    sum.body.session_id.is_some()
        && sum.body.session_id == call.body.session_id
        && same_turn.unwrap_or(during(sum, call))
}

fn adopted(part: Report, sum: &Report) -> Report {
    let body =
        LlmReported { usage: part.body.usage, began: part.body.began, extent: None, ..sum.body.clone() };
    Report { body, ..part }
}
