//! Works a digest out from the timeline and the ledger.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
    ops::Range,
};

use jiff::tz::TimeZone;
use spine_core::{
    CycleId, Payload, Result, Seq, Spend, Status, Time, Usd,
    evidence::Evidence,
    kinds::{ChatReceived, ChatSent, CycleFinished, Role, UserId},
    text::one_line,
};
use spine_ledger::report::{Grouping, Question};
use spine_runner::Machine;
use spine_timeline::{derived::CycleFilter, now};

use crate::{
    AgentSpend, Cycles, Digest, Finished, Reach, Setup, SpeakerCount, cover::Cover, narrative::NARRATOR,
    watch,
};

const MAX_LISTED: usize = 200;

/// All but `late_cost_usd` and `reach.spent_usd`, which only the series needs.
pub(crate) fn gather(
    machine: &Machine,
    setup: &Setup,
    window: Range<Time>,
    cover: &Cover,
    last: Option<(&Digest, Seq)>,
) -> Result<Digest> {
    let head = machine.timeline.cursor_at(machine.timeline.head()?)?;
    let question = Question {
        by: vec![Grouping::Agent, Grouping::Requester],
        since: Some(window.start),
        until: Some(window.end),
        zone: TimeZone::UTC,
        now: now(),
    };
    let (report, usual) = machine.ledger.report_with_usual_rate(&machine.timeline, &question)?;
    let mut agents: BTreeMap<Option<String>, Spend> = BTreeMap::new();
    for row in &report.rows {
        *agents.entry(row.key[0].1.clone()).or_default() += row.spend;
    }
    let mut agents: Vec<AgentSpend> =
        agents.into_iter().map(|(name, spend)| AgentSpend { name, spend }).collect();
    agents.sort_by_key(|agent| Reverse(agent.spend.total()));

    let narrated = narrations(machine)?;
    let cycles = cycles(machine, cover, head.seq, window.start, &narrated)?;
    let speakers = speakers(machine, cover, head.seq)?;

    let open_before = last.map_or(&[][..], |(last, _)| &last.watch);
    let (watch, resolved) = watch::threads(machine, setup, open_before)?;
    // Or one digest's narrative would be the next one's news, for ever.
    let spent = report.rows.iter().any(|row| row.key[1].1.as_deref() != Some(NARRATOR));
    let stirred = !resolved.is_empty() || watch.iter().any(|thread| thread.new);
    Ok(Digest {
        since: window.start,
        until: window.end,
        quiet: cycles.total == 0 && speakers.is_empty() && !spent && !stirred,
        cycles,
        spend: report.total,
        late_cost_usd: Usd::ZERO,
        per_day_usd: report.rate.per_day_usd,
        per_month_usd: report.rate.per_month_usd,
        rate: Some(report.rate.text()),
        rate_basis: report.rate.basis(&usual),
        agents,
        speakers,
        watch,
        resolved,
        narrative: None,
        reach: Reach { through: head.id, spent_usd: Usd::ZERO },
    })
}

/// The cycles that wrote digests' narratives, which are no news.
fn narrations(machine: &Machine) -> Result<HashSet<CycleId>> {
    let filter = CycleFilter { requester: Some(NARRATOR.to_owned()), ..CycleFilter::default() };
    Ok(machine.ledger.cycles(&machine.timeline, &filter, None)?.into_iter().map(|head| head.id).collect())
}

fn cycles(
    machine: &Machine,
    cover: &Cover,
    head: Seq,
    start: Time,
    narrated: &HashSet<CycleId>,
) -> Result<Cycles> {
    let (mut cycles, mut failed, mut others) = (Cycles::default(), Vec::new(), Vec::new());
    cover.visit(machine, CycleFinished::KIND, head, |event| {
        let (Some(id), Some(Payload::CycleFinished(end))) = (event.cycle(), event.payload()) else {
            return Ok(());
        };
        if narrated.contains(&id) {
            return Ok(());
        }
        cycles.total += 1;
        cycles.completed += usize::from(end.status == Status::Completed);
        cycles.verified += usize::from(end.status == Status::Completed && end.verified);
        cycles.failed += usize::from(end.status == Status::Failed);
        cycles.cancelled += usize::from(end.status == Status::Cancelled);
        cycles.repeated += usize::from(!end.work.repeats.is_empty());
        if end.status == Status::Failed { &mut failed } else { &mut others }.push((id, event.at));
        Ok(())
    })?;
    // One that this version cannot read is counted, and not listed.
    let receipts = failed.into_iter().chain(others).take(MAX_LISTED).filter_map(|(id, at)| {
        Some((spine_cycles::receipt(&machine.timeline, &machine.ledger, id).ok()?, at))
    });
    let listed = receipts.map(|(receipt, at)| Finished {
        id: receipt.id,
        at,
        late: at < start,
        task: one_line(receipt.task(), 100),
        status: receipt.status,
        reason: receipt.reason,
        verified: receipt.verified,
        evidence: receipt.evidence.as_ref().map(Evidence::brief),
        error: receipt.error.as_deref().map(|error| one_line(error, 200)),
        answer: receipt.answer.as_deref().map(|answer| one_line(answer, 200)),
        changes: (!receipt.changes.is_empty()).then(|| receipt.changes.summary()),
        repeats: receipt.repeats.len(),
        spend: receipt.spend,
        agent: receipt.agent,
    });
    Ok(Cycles { listed: listed.collect(), ..cycles })
}

fn speakers(machine: &Machine, cover: &Cover, head: Seq) -> Result<Vec<SpeakerCount>> {
    let (mut speakers, mut counted) = (BTreeMap::<UserId, SpeakerCount>::new(), HashSet::new());
    for kind in [ChatReceived::KIND, ChatSent::KIND] {
        cover.visit(machine, kind, head, |mut event| {
            // Where a blob is lost, its preview stands in.
            machine.timeline.restore(&mut event).ok();
            let (chat, id, from, text) = match event.payload() {
                Some(Payload::ChatReceived(said)) => (said.place.chat, said.message_id, said.from, said.text),
                Some(Payload::ChatSent(said)) if said.role == Role::Answer => {
                    (said.place.chat, said.message_id, said.from, said.text)
                }
                _ => return Ok(()),
            };
            // Another bot, or an export, may have heard what one of ours said.
            if !chat.shares_message_ids() || counted.insert((chat, id)) {
                let speaker = speakers.entry(from.id).or_insert(SpeakerCount {
                    name: one_line(&from.name, 80),
                    messages: 0,
                    words: 0,
                });
                speaker.messages += 1;
                speaker.words += text.split_whitespace().count();
            }
            Ok(())
        })?;
    }
    let mut speakers: Vec<SpeakerCount> = speakers.into_values().collect();
    speakers.sort_by_cached_key(|speaker| (Reverse(speaker.messages), speaker.name.clone()));
    Ok(speakers)
}
