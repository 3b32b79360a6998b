//! Counting each model call once. The result depends only on the set of reports, never on their order.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use spine_core::{CycleId, Seq, Time, TraceId, kinds::LlmReported};
use spine_timeline::derived::Claim;

use crate::{keys::Report, sums};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// Of its fullest report.
    pub seq: Seq,
    pub at: Time,
    /// The fullest report, with its gaps filled from the others.
    pub report: LlmReported,
    pub cycle: Option<CycleId>,
    /// Its trace, if it was seen only over OTLP.
    pub trace: Option<TraceId>,
    /// Every source that saw it, with commas between.
    pub sources: String,
}

/// What counting needs to know about the reports' sessions, beyond the reports that it is given.
#[derive(Default)]
pub struct Context {
    pub claims: Vec<Claim>,
    /// The time of each session's last report.
    pub last_seen: HashMap<String, Time>,
}

impl Context {
    /// For reports that are all there is.
    pub fn of(reports: &[Report]) -> Self {
        let mut last_seen = HashMap::new();
        for report in reports {
            if let Some(session) = &report.body.session_id {
                let last = last_seen.entry(session.clone()).or_insert(report.at);
                *last = report.at.max(*last);
            }
        }
        Self { claims: Vec::new(), last_seen }
    }
}

pub fn count_once(mut reports: Vec<Report>, mut context: Context) -> Vec<Call> {
    context.claims.sort();
    // Most calls have one report, with nothing to compare it with.
    if let [only] = &reports[..]
        && only.body.extent.is_none()
    {
        return Vec::from_iter(merged(&[only], &context.claims));
    }
    reports.sort();
    let reports = sums::resolve(reports);
    let mut groups = by_keys(&reports, &context);
    let sort_fullest_first = |group: &mut Vec<&Report>| {
        group.sort_by_key(|report| {
            // A resumed copy repeats a session's lines with their old times, and then goes on for longer.
            let last_seen =
                report.body.session_id.as_ref().and_then(|session| context.last_seen.get(session));
            // Some sources count cache writes as plain input.
            let fullness = (report.body.usage.total(), report.body.usage.cache_write);
            (Reverse(fullness), report.at, report.body.forked_from.is_some(), last_seen)
        });
    };
    for group in &mut groups {
        sort_fullest_first(group);
    }
    let mut groups = by_counts(groups);
    for group in &mut groups {
        sort_fullest_first(group);
    }
    groups.iter().filter_map(|group| merged(group, &context.claims)).collect()
}

/// Groups the reports that share a key, directly or through a third, and those that a fork replays.
fn by_keys<'a>(reports: &'a [Report], context: &Context) -> Vec<Vec<&'a Report>> {
    fn root(roots: &mut [usize], mut index: usize) -> usize {
        while roots[index] != index {
            roots[index] = roots[roots[index]];
            index = roots[index];
        }
        index
    }
    let mut roots: Vec<usize> = (0..reports.len()).collect();
    let mut join = |a: usize, b: usize| {
        let (a, b) = (root(&mut roots, a), root(&mut roots, b));
        roots[a.max(b)] = a.min(b);
    };
    let (mut first_with, mut totals, mut orphans) = (HashMap::new(), HashMap::new(), HashMap::new());
    for (index, report) in reports.iter().enumerate() {
        for key in report.keys() {
            join(index, *first_with.entry(key).or_insert(index));
        }
        if let Some(total) = report.body.session_id.as_ref().zip(report.body.running_total) {
            totals.entry(total).or_insert(index);
        }
    }
    for (index, report) in reports.iter().enumerate() {
        let Some((fork, total)) = report.body.forked_from.as_ref().zip(report.body.running_total) else {
            continue;
        };
        // With no log of the parent, what its forks have in common is taken for its calls.
        if !context.last_seen.contains_key(&fork.session_id) {
            let replay = (&fork.session_id, total, report.counts(), &report.body.response_id);
            join(index, *orphans.entry(replay).or_insert(index));
        }
        let Some(&original) = totals.get(&(&fork.session_id, total)) else { continue };
        let ids = report.body.response_id.as_ref().zip(reports[original].body.response_id.as_ref());
        // What the parent did after the fork is its own, even with equal counts.
        if ids.map_or(reports[original].at <= fork.at, |(ours, theirs)| ours == theirs) {
            join(index, original);
        }
    }
    let mut groups: BTreeMap<usize, Vec<&Report>> = BTreeMap::new();
    for (index, report) in reports.iter().enumerate() {
        groups.entry(root(&mut roots, index)).or_default().push(report);
    }
    groups.into_values().collect()
}

/// Pairs each group that has no id with an identical call in its session that its source has not yet seen. So
/// identical calls count as many times as the one source that saw most of them.
fn by_counts(groups: Vec<Vec<&Report>>) -> Vec<Vec<&Report>> {
    if groups.iter().all(|group| group.iter().any(|report| report.has_id())) {
        return groups;
    }
    let mut alike: BTreeMap<_, Vec<Vec<&Report>>> = BTreeMap::new();
    for group in groups {
        alike.entry((group[0].scope(), group[0].counts())).or_default().push(group);
    }
    alike.into_values().flat_map(pair).collect()
}

fn pair(alike: Vec<Vec<&Report>>) -> Vec<Vec<&Report>> {
    let (mut calls, keyless): (Vec<_>, Vec<_>) =
        alike.into_iter().partition(|group| group.iter().any(|report| report.has_id()));
    let turn = |group: &[&Report]| group.iter().find_map(|report| report.body.turn_id.clone());
    // Those that name their turns go first, since they have fewer possible partners.
    let mut by_source: BTreeMap<_, Vec<Vec<&Report>>> = BTreeMap::new();
    for group in keyless {
        by_source.entry((turn(&group).is_none(), &group[0].body.source)).or_default().push(group);
    }
    for ((_, source), groups) in by_source {
        let unseen = calls
            .iter()
            .enumerate()
            .filter(|(_, call)| call.iter().all(|report| report.body.source != *source));
        let mut unseen: BTreeSet<(Time, usize)> = unseen.map(|(index, call)| (call[0].at, index)).collect();
        for group in groups {
            let (at, ours) = (group[0].at, turn(&group));
            let fits = |(_, index): &&(Time, usize)| {
                ours.is_none() || turn(&calls[*index]).is_none_or(|theirs| Some(theirs) == ours)
            };
            let around = [unseen.range(..(at, 0)).rev().find(fits), unseen.range((at, 0)..).find(fits)];
            match around
                .into_iter()
                .flatten()
                .min_by_key(|(then, _)| then.micros().abs_diff(at.micros()))
                .copied()
            {
                Some(nearest) => {
                    unseen.remove(&nearest);
                    calls[nearest.1].extend(group);
                }
                None => calls.push(group),
            }
        }
    }
    calls
}

fn merged(group: &[&Report], claims: &[Claim]) -> Option<Call> {
    let (fullest, others) = group.split_first()?;
    let mut report = fullest.body.clone();
    for other in others.iter().map(|other| &other.body) {
        let gaps = [
            (&mut report.model, &other.model),
            (&mut report.provider, &other.provider),
            (&mut report.tier, &other.tier),
            (&mut report.session_id, &other.session_id),
            (&mut report.turn_id, &other.turn_id),
            (&mut report.agent, &other.agent),
            (&mut report.project, &other.project),
            (&mut report.host, &other.host),
            (&mut report.requested_by, &other.requested_by),
        ];
        for (gap, known) in gaps {
            if gap.is_none() {
                gap.clone_from(known);
            }
        }
        report.media = report.media.max(other.media);
        report.web_searches = report.web_searches.max(other.web_searches);
        report.cache_write_1h = report.cache_write_1h.max(other.cache_write_1h);
        report.usage.reasoning = report.usage.reasoning.max(other.usage.reasoning);
    }
    // The agent's dollars belong to the whole session, and are shared out when the call is priced.
    report.agent_price = None;
    let seen_by =
        |source: &str| group.iter().find(|report| report.body.source == source)?.trace.map(CycleId::from);
    let cycle = (seen_by(LlmReported::WIRE))
        .or_else(|| claimant(group, claims))
        .or_else(|| seen_by(LlmReported::LOG))
        .or_else(|| report.session_id.as_deref().map(CycleId::of_session));
    let sources: BTreeSet<&str> = group.iter().map(|report| report.body.source.as_str()).collect();
    let trace = if group.iter().all(|report| report.is_otlp()) {
        group.iter().find_map(|report| report.trace)
    } else {
        None
    };
    Some(Call {
        seq: fullest.seq,
        at: fullest.at,
        report,
        cycle,
        trace,
        sources: Vec::from_iter(sources).join(","),
    })
}

/// The cycle that ran the call's turn, or else the one that held its session at the time.
fn claimant(group: &[&Report], claims: &[Claim]) -> Option<CycleId> {
    let (session, at) =
        group.iter().find_map(|report| Some((report.body.session_id.as_ref()?, report.at)))?;
    let in_session = group.iter().filter(|report| report.body.session_id.as_ref() == Some(session));
    let turn = in_session.filter_map(|report| report.body.turn_id.as_ref()).next();
    let claims = || claims.iter().filter(|claim| claim.session == *session);
    let by_turn = claims().find(|claim| turn.is_some() && claim.turn.as_ref() == turn);
    let held = |claim: &&Claim| {
        claim.from.is_some_and(|from| from <= at) && claim.until.is_none_or(|until| at <= until)
    };
    by_turn.or_else(|| claims().find(held)).map(|claim| claim.cycle)
}
