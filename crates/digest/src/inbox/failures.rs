//! Failed cycles that nothing has settled. Each task has its own item, however alike the failures are.

use std::collections::{BTreeMap, HashMap};

use spine_core::{
    CycleId, Result, Status, Time,
    fold::Record,
    text::{counted, one_line, task},
    tone::Tone,
};
use spine_cycles::record;
use spine_runner::Machine;
use spine_timeline::derived::{CycleFilter, Head, Stage};

use super::{
    dismissed::Dismissed,
    item::{Item, Kind},
};
use crate::narrative::NARRATOR;

/// Older failures are counted in one item, and not read.
const MAX_READ: usize = 500;
/// A task counts as redone if it is among this many of the next cycles that completed.
const SUCCESSES_READ: usize = 50;

/// What makes two cycles attempts at one task.
pub(super) fn task_of(record: &Record) -> String {
    let queued = &record.queued;
    let project = queued.links.project.as_deref().unwrap_or(&queued.spec.settings.cwd);
    spine_core::EventId::of_key(&[&queued.spec.agent, &project.to_string_lossy(), task(&queued.spec.prompt)])
        .to_string()
}

pub(super) fn failures(machine: &Machine, dismissed: &Dismissed) -> Result<Vec<Item>> {
    let heads = |stage: Stage, filter: CycleFilter, limit| {
        machine.ledger.cycles(&machine.timeline, &CycleFilter { stage: Some(stage), ..filter }, limit)
    };
    let last_tries = CycleFilter { not_followed: true, ..CycleFilter::default() };
    let mut failed = heads(Stage::Ended(Status::Failed), last_tries.clone(), None)?;
    let older = failed.split_off(failed.len().min(MAX_READ));
    let mut records =
        Vec::from_iter(failed.iter().filter_map(|head| record(&machine.timeline, head.id).ok()));
    // A retry settles nothing until it has ended, and not if it is cancelled.
    for head in [
        heads(Stage::Unfinished, last_tries.clone(), Some(MAX_READ))?,
        heads(Stage::Ended(Status::Cancelled), last_tries, Some(MAX_READ))?,
    ]
    .concat()
    {
        records.extend(failure_behind(machine, head.id));
    }
    records.retain(|record| record.queued.links.job.is_none() && record.queued.requested_by != NARRATOR);

    let mut tasks = BTreeMap::<String, (Time, Time, Record)>::new();
    for record in records {
        let Some((at, _)) = record.finished else { continue };
        let (first, last, latest) = tasks.entry(task_of(&record)).or_insert((at, at, record.clone()));
        *first = at.min(*first);
        if at > *last {
            (*last, *latest) = (at, record);
        }
    }
    let since = tasks.values().map(|(_, last, ..)| *last).min();
    let mut successes = if since.is_some() {
        heads(
            Stage::Ended(Status::Completed),
            CycleFilter { finished_since: since, ..CycleFilter::default() },
            None,
        )?
    } else {
        Vec::new()
    };
    successes.sort_by_key(|head| head.finished_at);
    let (mut items, mut known) = (Vec::new(), HashMap::<CycleId, Option<String>>::new());
    for (key, (first, last, failure)) in tasks {
        let adopter = spine_core::job::JobId::adopting(failure.id);
        if dismissed.covers(failure.id, last)
            || dismissed.has_task(&key, last)
            || spine_cycles::jobs::exists(&machine.timeline, adopter)?
        {
            continue;
        }
        let is_same = |head: &Head| {
            known
                .entry(head.id)
                .or_insert_with(|| record(&machine.timeline, head.id).ok().map(|record| task_of(&record)))
                .as_ref()
                == Some(&key)
        };
        if !successes[successes.partition_point(|head| head.finished_at <= Some(last))..]
            .iter()
            .take(SUCCESSES_READ)
            .any(is_same)
        {
            items.push(Item { since: first, key: format!("failure {key}"), ..item(&failure) });
        }
    }
    items.sort_by_key(|item| std::cmp::Reverse(item.since));
    let unread = older.iter().filter(|head| !dismissed.covers(head.id, head.at)).count();
    if let (Some(oldest_read), 1..) = (failed.last(), unread) {
        let (summary, next) = (
            format!("{} may not be settled", counted(unread as u64, "older failure")),
            format!("spine dismiss --before {}", oldest_read.at),
        );
        items.push(Item::new(Kind::Failed, "older", Tone::Warn, summary, &next, "/cycles?status=failed"));
    }
    Ok(items)
}

fn failure_behind(machine: &Machine, id: CycleId) -> Option<Record> {
    let mut cycle = record(&machine.timeline, id).ok()?;
    while !matches!(cycle.status(), Status::Completed | Status::Failed) {
        let earlier = cycle
            .queued
            .links
            .retries
            .or(cycle.queued.links.continues)
            .filter(|earlier| *earlier < cycle.id)?;
        cycle = record(&machine.timeline, earlier).ok()?;
    }
    Some(cycle).filter(|cycle| cycle.status() == Status::Failed)
}

fn item(failure: &Record) -> Item {
    let (short, receipt) = (failure.id.short(), failure.receipt(Default::default()));
    let times = if receipt.repeats.is_empty() {
        String::new()
    } else {
        format!(", {} times so far", receipt.repeats.len() + 1)
    };
    let summary =
        format!("{short} {}{times} · {}: {}", receipt.verdict(), receipt.agent, one_line(receipt.task(), 80));
    Item {
        can_be_dismissed: true,
        ..Item::of_cycle(Kind::Failed, failure.id, summary, &format!("spine retry {short}"))
    }
}
