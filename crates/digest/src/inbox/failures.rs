//! Failed cycles that nothing has settled. Each task has its own item, however alike the failures are.

use std::collections::{BTreeMap, btree_map::Entry};

use spine_core::{
    CycleId, Result, Status, Time,
    fold::Record,
    text::{counted, one_line, task},
    tone::Tone,
};
use spine_cycles::record;
use spine_runner::Machine;
use spine_timeline::derived::{CycleFilter, Stage};

use super::{
    dismissed::Dismissed,
    item::{Item, Kind},
};
use crate::narrative::NARRATOR;

/// Older failures are counted in one item, and not read.
const MAX_READ: usize = 500;
/// Of the later cycles that completed with a prompt like a failure's, this many are compared with it.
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
        match tasks.entry(task_of(&record)) {
            Entry::Vacant(new) => drop(new.insert((at, at, record))),
            Entry::Occupied(known) => {
                let (first, last, latest) = known.into_mut();
                *first = at.min(*first);
                if at > *last {
                    (*last, *latest) = (at, record);
                }
            }
        }
    }
    let latest = Vec::from_iter(tasks.values().map(|(.., failure)| failure.id));
    let successes = machine.ledger.later_successes(&machine.timeline, &latest, SUCCESSES_READ)?;
    let mut items = Vec::new();
    for ((key, (first, last, failure)), successes) in tasks.into_iter().zip(successes) {
        let adopter = spine_core::job::JobId::adopting(failure.id);
        if dismissed.covers(failure.id, last)
            || dismissed.has_task(&key, last)
            || spine_cycles::jobs::exists(&machine.timeline, adopter)?
        {
            continue;
        }
        let is_same = |id: CycleId| record(&machine.timeline, id).is_ok_and(|record| task_of(&record) == key);
        if !successes.into_iter().any(is_same) {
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
