//! The watch list: each open thread is carried forward until it is resolved.

use std::collections::{BTreeMap, HashMap, HashSet};

use spine_core::{
    CycleId, Error, EventId, Fact, Result, Seq, Status, Time,
    fold::Record,
    kinds::{CycleFinished, DigestResolved},
    text::one_line,
    tone::Tone,
};
use spine_ledger::Standing;
use spine_runner::Machine;
use spine_timeline::{
    derived::{CycleFilter, Stage},
    now,
};

use crate::{Concern, Setup, Thread, cover::Cover, silence};

/// An audit of a large fleet can have thousands of findings. Its own page has the rest.
const MAX_FINDINGS: usize = 100;

fn thread(concern: Concern, key: &str, tone: Tone, text: String, path: &str) -> Thread {
    Thread {
        key: format!("{concern} {key}"),
        concern,
        tone,
        text,
        since: now(),
        new: true,
        path: path.to_owned(),
        cycle: None,
    }
}

/// The threads that are open, and those of `before` that are no longer.
pub(crate) fn threads(
    machine: &Machine,
    setup: &Setup,
    before: &[Thread],
    failures: Vec<Thread>,
    budgets: &[Standing],
) -> Result<(Vec<Thread>, Vec<Thread>)> {
    let mut open = failures;
    for (who, watch) in silence::watched(machine, setup, now())?.iter().filter(|(_, watch)| watch.silent) {
        open.push(thread(
            Concern::Silent,
            &format!("{} {}", who.0, who.1),
            Tone::Bad,
            watch.complaint(who, now()),
            "/fleet",
        ));
    }
    let unfinished = CycleFilter { stage: Some(Stage::Unfinished), ..CycleFilter::default() };
    for record in machine
        .ledger
        .cycles(&machine.timeline, &unfinished, None)?
        .into_iter()
        .filter_map(|head| spine_cycles::record(&machine.timeline, head.id).ok())
    {
        if let Some(request) = record.work.approvals.pending.first() {
            let text =
                format!("{} waits for approval: {}", record.id.short(), one_line(&request.action, 120));
            open.push(thread(
                Concern::Waiting,
                &record.id.to_string(),
                Tone::Warn,
                text,
                &format!("/cycles/{}", record.id),
            ));
        }
    }
    for (name, schedule) in &setup.schedules {
        if let Some(error) = spine_dispatch::schedule::history(&machine.timeline, name, schedule)?
            .last
            .and_then(|last| last.error)
        {
            open.push(thread(
                Concern::Schedule,
                name,
                Tone::Bad,
                format!("The schedule {name} could not run: {error}"),
                "/timeline?kind=schedule",
            ));
        }
    }
    for budget in budgets.iter().filter(|budget| budget.is_nearly_spent()) {
        let tone = if budget.is_spent() { Tone::Bad } else { Tone::Warn };
        open.push(thread(
            Concern::Budget,
            &budget.name(),
            tone,
            budget.to_string().replacen("the", "The", 1),
            "/spend",
        ));
    }
    if let Some(audit) = spine_audit::latest(&machine.timeline)? {
        // One that the last audit could not see is not thereby fixed.
        let findings =
            audit.findings.iter().chain(audit.unseen_findings.iter().map(|unseen| &unseen.earlier));
        let carried: HashSet<&str> = before.iter().map(|thread| thread.key.as_str()).collect();
        let findings = findings.map(|finding| {
            let text = one_line(&format!("{}: {}", finding.resource, finding.message), 200);
            thread(
                Concern::Audit,
                &format!("{} {}", finding.rule, finding.key.0),
                finding.severity.tone(),
                text,
                "/audit",
            )
        });
        open.extend(
            findings
                .enumerate()
                .filter(|(place, thread)| *place < MAX_FINDINGS || carried.contains(thread.key.as_str()))
                .map(|(_, thread)| thread),
        );
    }
    let mut closed: BTreeMap<&str, &Thread> =
        before.iter().map(|thread| (thread.key.as_str(), thread)).collect();
    for thread in &mut open {
        if let Some(earlier) = closed.remove(thread.key.as_str()) {
            (thread.since, thread.new) = (earlier.since, false);
        }
    }
    open.sort_by_key(|thread| (thread.concern, !thread.new));
    Ok((open, closed.into_values().cloned().collect()))
}

/// Cycles that failed the same way are one thread.
fn key_of(record: &Record) -> String {
    record.work.fingerprint.clone().unwrap_or_else(|| record.id.to_string())
}

/// What makes two cycles attempts at one task.
fn task_of(record: &Record) -> (String, Option<std::path::PathBuf>, String) {
    let queued = &record.queued;
    (
        queued.spec.agent.clone(),
        queued.links.project.clone(),
        spine_core::text::task(&queued.spec.prompt).to_owned(),
    )
}

/// The failures of `before` and of `since` that are still open.
pub(crate) fn failures(
    machine: &Machine,
    before: &[Thread],
    since: &Cover,
    head: Seq,
    narrated: &HashSet<CycleId>,
) -> Result<Vec<Thread>> {
    let mut ids = Vec::new();
    since.visit(machine, CycleFinished::KIND, head, |event| {
        ids.extend(event.cycle().filter(|id| !narrated.contains(id)));
        Ok(())
    })?;
    ids.extend(before.iter().filter_map(|thread| thread.cycle));
    // Each thread's first time and latest cycle, and each task's latest success.
    let (mut failed, mut succeeded) = (BTreeMap::<String, (Time, Time, Record)>::new(), HashMap::new());
    for record in ids.into_iter().filter_map(|id| spine_cycles::record(&machine.timeline, id).ok()) {
        let Some((at, status)) = record.finished.as_ref().map(|(at, end)| (*at, end.status)) else {
            continue;
        };
        if status == Status::Completed {
            succeeded
                .entry(task_of(&record))
                .and_modify(|latest: &mut Time| *latest = at.max(*latest))
                .or_insert(at);
        } else if status == Status::Failed {
            let (first, last, latest) = failed.entry(key_of(&record)).or_insert((at, at, record.clone()));
            *first = at.min(*first);
            if at > *last {
                (*last, *latest) = (at, record);
            }
        }
    }
    let mut open = Vec::new();
    for (key, (first, last, record)) in failed {
        let follow_ups = machine.ledger.cycles(
            &machine.timeline,
            &CycleFilter { follows: Some(record.id), ..CycleFilter::default() },
            None,
        )?;
        // A sequel that failed in another way has a thread of its own.
        let moved_on = follow_ups
            .iter()
            .any(|sequel| matches!(sequel.stage, Stage::Ended(Status::Completed | Status::Failed)));
        // Any of a thread's cycles may be named, once the latest has failed.
        let (receipt, mut dismissed) = (record.receipt(Default::default()), false);
        for id in receipt.repeats.iter().chain([&record.id]) {
            dismissed |= machine
                .timeline
                .event(dismissal(*id))?
                .is_some_and(|event| *id == record.id || event.at > last);
        }
        if moved_on || dismissed || succeeded.get(&task_of(&record)).is_some_and(|success| *success > last) {
            continue;
        }
        let times = if receipt.repeats.is_empty() {
            String::new()
        } else {
            format!(", {} times so far", receipt.repeats.len() + 1)
        };
        let text =
            format!("{} {}{times}: {}", record.id.short(), receipt.verdict(), one_line(receipt.task(), 80));
        open.push(Thread {
            since: first,
            cycle: Some(record.id),
            ..thread(Concern::Failure, &key, Tone::Bad, text, &format!("/cycles/{}", record.id))
        });
    }
    Ok(open)
}

fn dismissal(cycle: CycleId) -> EventId {
    cycle.event_id(DigestResolved::KIND, "")
}

/// Takes a failure off the watch list, until it happens again.
pub fn resolve(machine: &Machine, cycle: CycleId, by: &str) -> Result<()> {
    let record = spine_cycles::record(&machine.timeline, cycle)?;
    if record.status() != Status::Failed {
        return Err(Error::new(format!("cycle {} has not failed, so it is on no watch list", cycle.short()))
            .hint("`spine digest` shows the list. Other threads close when their cause is gone."));
    }
    let resolved = DigestResolved { thread: key_of(&record), by: by.to_owned() };
    machine.timeline.claim(Fact::once(cycle, "", now(), &resolved.into())).map(drop)
}
