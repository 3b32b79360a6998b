//! Firing each slot once.

use std::time::Duration;

use spine_core::{
    CycleId, EventId, Fact, Payload, Result, Time, TraceId,
    kinds::{ChatDue, ChatWatches, Destination, Firing, ScheduleAdded, ScheduleFired},
    text::{markdown_text, one_line},
};
use spine_cycles::{family::tree_has_finished, jobs};
use spine_runner::Machine;
use spine_timeline::{Query, Timeline, now};

use super::config::{Action, Late, Schedule};
use crate::{
    idempotency::started_by,
    submit::{Submission, submit},
    task::Order,
};

/// A slot that is found later than this was missed.
const PUNCTUAL: Duration = Duration::from_secs(60);
const MAX_MISSED: usize = 1000;

/// How a schedule has gone.
#[derive(Clone, Debug)]
pub struct History {
    /// `None` until a server has seen it with its present times.
    pub added: Option<Time>,
    pub last: Option<ScheduleFired>,
}

fn trace(name: &str) -> TraceId {
    TraceId::of_key(&["schedule", name])
}

pub fn history(timeline: &Timeline, name: &str, schedule: &Schedule) -> Result<History> {
    let newest = |kind| {
        Ok::<_, spine_core::Error>(
            timeline.read(&Query::cycle(trace(name).into()).kinds(&[kind]).newest(1))?.pop(),
        )
    };
    let added = newest(ScheduleAdded::KIND)?
        .filter(|event| event.payload() == Some(described(name, schedule).into()));
    let last = match newest(ScheduleFired::KIND)?.and_then(|event| event.payload()) {
        Some(Payload::ScheduleFired(fired)) => Some(fired),
        _ => None,
    };
    Ok(History { added: added.map(|event| event.at), last })
}

/// Fires the latest slot, unless that is done. `other` does any action but a task, given a key and a requester, and
/// names the job that it started. A failure is told to `alarm`.
///
/// The slot is recorded after its work, so a crash loses none. A task is still started only once.
pub fn fire(
    machine: &Machine,
    name: &str,
    schedule: &Schedule,
    alarm: Option<&Destination>,
    other: impl FnOnce(&str, &str) -> Result<Option<CycleId>>,
) -> Result<bool> {
    let Some(_hold) = machine.timeline.try_hold(&format!("schedule {name}"))? else { return Ok(false) };
    let (History { added, last }, at) = (history(&machine.timeline, name, schedule)?, now());
    let Some(added) = added else {
        let id = EventId::derive(
            at,
            &[ScheduleAdded::KIND.as_bytes(), name.as_bytes(), &at.micros().to_be_bytes()],
        );
        return machine
            .timeline
            .claim(Fact::apart(id, at, &described(name, schedule).into()).on(trace(name)));
    };
    // After the clock was set back, no slot fires again.
    let done = last.as_ref().map_or(added, |last| last.slot.max(added));
    let Some(slot) = schedule.latest(at).filter(|slot| *slot > done) else { return Ok(true) };
    let mut slots = std::iter::successors(schedule.next(done), |slot| schedule.next(*slot)).take(MAX_MISSED);
    let missed = slots.by_ref().take_while(|earlier| *earlier < slot).count();
    let (by, earlier) = (format!("schedule:{name}"), last.as_ref().and_then(|last| last.cycle));
    // By the slot before, so that a task which was started just before a crash is found in any later slot.
    let key = format!("after {done}");
    let done = match (started_by(&machine.timeline, &key, &by)?, earlier) {
        (Some(started), _) => Ok((Firing::Ran, Some(started))),
        (_, Some(cycle)) if is_at_work(&machine.timeline, cycle)? => Ok((Firing::Overlap, earlier)),
        _ if schedule.missed == Some(Late::Skip) && at.since(slot) > PUNCTUAL => Ok((Firing::Missed, None)),
        _ if schedule.action() == Action::Task => {
            let submission =
                Submission { key: Some(&key), ..Submission::new(Order::Run(schedule.request()), &by) };
            submit(machine, submission).map(|submitted| (Firing::Ran, Some(submitted.id)))
        }
        _ => other(&key, &by).map(|job| (Firing::Ran, job)),
    };
    let error = done.as_ref().err().map(|error| one_line(&error.sentences(), 600));
    let (outcome, cycle): (Firing, Option<CycleId>) = done.unwrap_or((Firing::Failed, None));
    let id = EventId::derive(slot, &[ScheduleFired::KIND.as_bytes(), name.as_bytes()]);
    let watch = schedule
        .notify
        .clone()
        .zip(cycle)
        .map(|(to, cycle)| ChatWatches { to, reply_to: None, heard: None }.into_fact(cycle, now()));
    let is_news = |error: &&String| last.as_ref().is_none_or(|last| last.error.as_ref() != Some(error));
    let told = error.as_ref().filter(is_news).zip(alarm).map(|(error, to)| {
        ChatDue::because(
            id,
            now(),
            to.clone(),
            None,
            markdown_text(&format!("✗ The schedule {name} could not run: {error}")),
        )
    });
    let fired = ScheduleFired { name: name.to_owned(), slot, outcome, missed, cycle, error };
    let facts = [Some(Fact::apart(id, now(), &fired.into()).on(trace(name))), watch, told];
    machine.timeline.append(facts.into_iter().flatten().collect()).map(|_| true)
}

/// `id` may be a job's.
fn is_at_work(timeline: &Timeline, id: CycleId) -> Result<bool> {
    let job = id.trace().into();
    Ok(if jobs::exists(timeline, job)? {
        !jobs::job(timeline, job)?.status().has_stopped()
    } else {
        !tree_has_finished(timeline, id)?
    })
}

fn described(name: &str, schedule: &Schedule) -> ScheduleAdded {
    ScheduleAdded { name: name.to_owned(), cron: schedule.cron.text.clone(), zone: schedule.zone_name() }
}
