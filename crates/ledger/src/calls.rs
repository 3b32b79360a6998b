//! Counting each model call once. The result depends only on the set of reports, never on their order.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use spine_core::{
    CycleId, Time, TraceId,
    kinds::{AgentPrice, LlmReported},
};
use spine_timeline::derived::Claim;

use crate::{keys::Report, sums};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub at: Time,
    /// The fullest report, with its gaps filled from the others.
    pub report: LlmReported,
    pub cycle: Option<CycleId>,
    /// Its trace, if it was seen only over OTLP.
    pub trace: Option<TraceId>,
    /// Every source that saw it, with commas between.
    pub sources: String,
}

pub fn count_once(mut reports: Vec<Report>, mut claims: Vec<Claim>) -> Vec<Call> {
    reports.sort();
    claims.sort();
    let reports = sums::resolve(reports);
    // A resumed copy repeats a session's lines with their old times, and then goes on for longer.
    let last_seen: HashMap<_, _> =
        reports.iter().map(|report| (&report.body.session_id, report.at)).collect();
    let mut groups = by_keys(&reports);
    let sort_fullest_first = |group: &mut Vec<&Report>| {
        group.sort_by_key(|report| {
            (Reverse(report.body.usage.total()), report.at, last_seen.get(&report.body.session_id))
        });
    };
    for group in &mut groups {
        sort_fullest_first(group);
    }
    let mut groups = by_counts(groups);
    for group in &mut groups {
        sort_fullest_first(group);
    }
    let mut calls: Vec<Call> = groups.iter().filter_map(|group| merged(group, &claims)).collect();
    share_agent_prices(&mut calls);
    calls
}

/// Gives each call the sum of all that its session's agent said about the price of its model.
fn share_agent_prices(calls: &mut [Call]) {
    let key = |call: &Call| (call.report.session_id.clone(), call.report.model.clone());
    let mut sums: HashMap<_, AgentPrice> = HashMap::new();
    for call in calls.iter() {
        if let Some(price) = call.report.agent_price {
            *sums.entry(key(call)).or_default() += price;
        }
    }
    if sums.is_empty() {
        return;
    }
    for call in calls {
        call.report.agent_price = sums.get(&key(call)).copied();
    }
}

/// Groups the reports that share a key, directly or through a third, and those that a fork replays.
fn by_keys(reports: &[Report]) -> Vec<Vec<&Report>> {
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
    let (mut first_with, mut totals) = (HashMap::new(), HashMap::new());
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
        // Sources differ in whether they give reasoning and cache writes apart.
        let usage = group[0].body.usage;
        alike
            .entry((group[0].scope(), usage.prompt(), usage.cache_read, usage.output))
            .or_default()
            .push(group);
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
        report.agent_price = report.agent_price.max(other.agent_price);
        report.cache_write_1h = report.cache_write_1h.max(other.cache_write_1h);
        report.usage.reasoning = report.usage.reasoning.max(other.usage.reasoning);
    }
    let seen_by =
        |source: &str| group.iter().find(|report| report.body.source == source)?.trace.map(CycleId::from);
    let cycle = (seen_by(LlmReported::WIRE))
        .or_else(|| claimant(&report, fullest.at, claims))
        .or_else(|| seen_by(LlmReported::LOG))
        .or_else(|| report.session_id.as_deref().map(CycleId::of_session));
    let sources: BTreeSet<&str> = group.iter().map(|report| report.body.source.as_str()).collect();
    let is_otlp = |source: &&str| [LlmReported::OTLP_SPAN, LlmReported::OTLP_LOG].contains(source);
    let trace = if sources.iter().all(is_otlp) { group.iter().find_map(|report| report.trace) } else { None };
    Some(Call { at: fullest.at, report, cycle, trace, sources: Vec::from_iter(sources).join(",") })
}

/// The cycle that ran the call's turn, or else the one that held its session at the time.
fn claimant(report: &LlmReported, at: Time, claims: &[Claim]) -> Option<CycleId> {
    let claims = || claims.iter().filter(|claim| Some(&claim.session) == report.session_id.as_ref());
    let by_turn = claims().find(|claim| claim.turn.is_some() && claim.turn == report.turn_id);
    let held = |claim: &&Claim| {
        claim.from.is_some_and(|from| from <= at) && claim.until.is_none_or(|until| at <= until)
    };
    by_turn.or_else(|| claims().find(held)).map(|claim| claim.cycle)
}
