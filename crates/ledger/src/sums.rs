//! Spans that add up other calls. A sum counts only where none of its calls is reported.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use spine_core::{
    SpanId, Tokens, TraceId,
    kinds::{Extent, LlmReported},
};

use crate::keys::Report;

/// A span that only wraps a call ends within this time of it.
pub const WRAPPER_DELAY: Duration = Duration::from_secs(30);

/// The reports that stand for calls. `reports` must be sorted.
pub fn resolve(reports: Vec<Report>) -> Vec<Report> {
    let is_span = Report::is_span;
    let mut children: HashMap<_, Vec<&Report>> = HashMap::new();
    for report in reports.iter().filter(|report| is_span(report)) {
        if let Some(parent) = report.trace.zip(report.parent) {
            children.entry(parent).or_default().push(report);
        }
    }
    // The spans whose usage repeats their own children's.
    let mut parents: HashSet<_> = (reports.iter().filter(|report| is_span(report)))
        .filter_map(|report| {
            report
                .trace
                .zip(report.span)
                .filter(|span| children.get(span).is_some_and(|children| repeats(report, children)))
        })
        .collect();
    parents.extend(distant_wrappers(&reports));
    let (mut sums, mut parts, mut calls, mut wrappers) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for report in reports {
        // Two layers of instrumentation give one call a span each.
        let wraps =
            is_span(&report) && report.trace.zip(report.span).is_some_and(|span| parents.contains(&span));
        match report.body.extent {
            Some(Extent::Part) => parts.push(report),
            Some(Extent::Sum) => sums.push(report),
            None if wraps => wrappers.push((report.trace, report.span, report.parent)),
            None => calls.push(report),
        }
    }
    // Innermost first, so that an agent's sum can stand in for its calls and still cover its own parent's.
    let wraps =
        |sum: &Report| sum.is_span() && sum.trace.zip(sum.span).is_some_and(|span| parents.contains(&span));
    sums.sort_by_key(|sum| {
        (sum.body.usage_is_unread, sum.at.since(sum.body.began.unwrap_or(sum.at)), wraps(sum))
    });
    let all_sums: Vec<_> = sums
        .iter()
        .filter(|sum| sum.is_span())
        .map(|sum| (sum.trace, sum.span, sum.parent))
        .chain(wrappers)
        .collect();
    for sum in sums {
        let mut total = Tokens::default();
        for part in parts.iter().filter(|part| holds(&sum, part)) {
            total += part.body.usage;
        }
        if total == sum.body.usage && !sum.body.usage_is_unread {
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
        // One source's sums, as for each model of a turn, never repeat each other. Only spans are nested.
        let is_peer = |call: &Report| {
            call.is_sum()
                && !call.is_otlp()
                && call.body.source == sum.body.source
                && !sum.body.usage_is_unread
        };
        let says_less = |call: &Report| call.body.usage_is_unread && !sum.body.usage_is_unread;
        let fills_in = |call: &Report| sum.body.usage_is_unread && call.is_sum() && shares_turn(call, &sum);
        let is_within = |call: &Report| began_in(&sum, call) || shares_turn(&sum, call) || fills_in(call);
        let within = Vec::from_iter(
            calls
                .iter()
                .filter(|call| is_within(call) && !beside(call) && !is_peer(call) && !says_less(call)),
        );
        let is_reported = if sum.body.usage_is_unread {
            within.iter().any(|call| !call.body.usage_is_unread || call.began() == sum.began())
        } else {
            repeats(&sum, &within)
        };
        if is_reported && says_more(&sum, &within) {
            calls.retain(|call| {
                !is_within(call) || beside(call) || !call.is_span() || !has_same_model(&sum, call)
            });
            calls.push(sum);
        } else if !wraps(&sum) && !is_reported {
            calls.push(sum);
        }
    }
    calls.sort();
    calls
}

/// The spans of calls that another layer of instrumentation reports again, with spans of no usage between the two.
fn distant_wrappers(reports: &[Report]) -> Vec<(TraceId, SpanId)> {
    let mut alike: HashMap<_, Vec<&Report>> = HashMap::new();
    for report in reports.iter().filter(|report| report.is_span() && report.body.extent.is_none()) {
        alike.entry((report.trace, report.counts())).or_default().push(report);
    }
    let is_around = |outer: &Report, inner: &Report| {
        // The spans between may have come in another request. Then only the times can tell.
        let is_beside =
            inner.above().is_none() || inner.above() == outer.above() || inner.parent == outer.parent;
        let ends_after = (inner.at..=inner.at.plus(WRAPPER_DELAY)).contains(&outer.at);
        let seems_around =
            !is_beside && outer.began() < inner.began() && inner.began() <= inner.at && ends_after;
        outer.span != inner.span && (inner.above() == outer.span || seems_around) && repeats(outer, &[inner])
    };
    let mut wrappers = Vec::new();
    for spans in alike.values() {
        let outers = spans.iter().filter(|outer| spans.iter().any(|inner| is_around(outer, inner)));
        wrappers.extend(outers.filter_map(|outer| outer.trace.zip(outer.span)));
    }
    wrappers
}

/// Each part as it would be if a sum around it took it in.
pub fn adoptable(reports: &[Report]) -> Vec<Report> {
    let mut adoptable = Vec::new();
    for part in reports.iter().filter(|report| report.body.extent == Some(Extent::Part)) {
        let sums = reports.iter().filter(|sum| sum.is_sum() && holds(sum, part));
        adoptable.extend(sums.map(|sum| adopted(part.clone(), sum)));
    }
    adoptable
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
    for report in inner.iter().filter(|report| !is_other_call(&report.body)) {
        total += report.body.usage;
        same_model |= has_same_model(outer, report);
    }
    same_model || (total.total() > 0 && total.total() >= ours.usage.total())
}

/// One may name the model as requested, and the other with its date.
fn has_same_model(a: &Report, b: &Report) -> bool {
    a.body.model.as_ref().zip(b.body.model.as_ref()).is_none_or(|(a, b)| a.starts_with(b) || b.starts_with(a))
}

/// Whether an agent's own sum for a turn has more than the spans that are all else there is. Gemini CLI's spans leave out
/// thought and the cache, and a collector may pass them on without its log records.
fn says_more(sum: &Report, within: &[&Report]) -> bool {
    let same = || within.iter().filter(|call| has_same_model(sum, call));
    sum.body.source == LlmReported::WIRE
        && same().next().is_some()
        && same().all(|call| call.is_span() && call.is_sum())
        && same().map(|call| call.body.usage.total()).sum::<u64>() < sum.body.usage.total()
}

/// Looks at when the call began too, since a child's span can end a moment after its parent's.
fn began_in(sum: &Report, call: &Report) -> bool {
    if holds(sum, call) {
        return true;
    }
    let is_call_in_trace = call.body.extent.is_none() && shares_trace(sum, call);
    is_call_in_trace
        && call.body.began.is_some_and(|began| (sum.body.began.unwrap_or(sum.at)..sum.at).contains(&began))
}

fn during(sum: &Report, call: &Report) -> bool {
    (sum.began()..=sum.until()).contains(&call.at)
}

fn holds(sum: &Report, call: &Report) -> bool {
    shares_trace(sum, call) && during(sum, call)
}

fn shares_trace(sum: &Report, call: &Report) -> bool {
    sum.sent_trace().is_some() && call.sent_trace() == sum.sent_trace()
}

fn shares_turn(sum: &Report, call: &Report) -> bool {
    let same_turn =
        sum.body.turn_id.as_ref().zip(call.body.turn_id.as_ref()).map(|(ours, theirs)| ours == theirs);
    sum.body.session_id.is_some()
        && sum.body.session_id == call.body.session_id
        && same_turn.unwrap_or(during(sum, call))
}

fn adopted(part: Report, sum: &Report) -> Report {
    let body = LlmReported {
        usage: part.body.usage,
        began: part.body.began,
        extent: None,
        // These tell one call, and so cannot be shared out.
        message_id: None,
        request_id: None,
        response_id: None,
        running_total: None,
        ..sum.body.clone()
    };
    Report { body, ..part }
}

#[cfg(test)]
mod tests {
    use spine_core::{EventId, Seq, Time};

    use super::*;

    /// Times are in microseconds. All but a log record are sums.
    fn report(source: &str, (began, at): (u64, u64), output: u64) -> Report {
        let time = |micros| Time::from_seconds(1_798_000_000).plus(Duration::from_micros(micros));
        let body = LlmReported {
            source: source.to_owned(),
            session_id: Some("s".to_owned()),
            model: Some("gemini".to_owned()),
            usage: Tokens { input: 1000, output, ..Tokens::default() },
            began: Some(time(began)),
            extent: (source != LlmReported::OTLP_LOG).then_some(Extent::Sum),
            ..LlmReported::default()
        };
        let (id, trace) = (EventId::derive(time(at), &[source.as_bytes()]), Some(TraceId([began as u8; 16])));
        Report { at: time(at), body, id, trace, span: None, parent: None, seq: Seq(1) }
    }

    fn outputs(mut reports: Vec<Report>) -> Vec<u64> {
        reports.sort();
        resolve(reports).iter().map(|report| report.body.usage.output).collect()
    }

    #[test]
    fn a_span_gives_way_to_a_log_record_that_another_clock_dates_just_after_it() {
        let span = report(LlmReported::OTLP_SPAN, (0, 9_001), 30);
        let with_log_at = |at| outputs(vec![span.clone(), report(LlmReported::OTLP_LOG, (at, at), 50)]);
        assert_eq!([9_000, 10_000, 50_000].map(with_log_at), [vec![50], vec![50], vec![30, 50]]);
    }

    #[test]
    fn spans_with_less_than_the_turns_own_sum_give_way_to_it() {
        let span = |times| report(LlmReported::OTLP_SPAN, times, 30);
        let mut turn = report(LlmReported::WIRE, (1, 90_000), 100);
        turn.body.usage.input = 2000;
        let mut reports = vec![turn, span((2, 20_000)), span((30_000, 80_000)), span((95_000, 99_000))];
        assert_eq!(outputs(reports.clone()), [100, 30]);
        reports.extend([20_000, 80_000].map(|at| report(LlmReported::OTLP_LOG, (at, at), 50)));
        assert_eq!(outputs(reports), [50, 50, 30]);
    }
}
