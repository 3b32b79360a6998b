//! A person takes an item off the inbox. What still waits for an answer, or still has its cause, cannot be dismissed.

use spine_core::{CycleId, Error, Fact, Result, Status, Time, kinds::DigestResolved};
use spine_cycles::{jobs, record};
use spine_jobs::find::{Subject, find};
use spine_runner::Machine;
use spine_timeline::{
    derived::{CycleFilter, Stage},
    now,
};

use super::failures::task_of;

pub fn dismiss(machine: &Machine, id: &str, by: &str) -> Result<()> {
    let (timeline, resolved) =
        (&machine.timeline, |thread: String| DigestResolved { thread, by: by.to_owned() }.into());
    if let Some((event, ..)) =
        spine_audit::lost_disks(timeline)?.into_iter().find(|(event, ..)| event.to_string() == id.trim())
    {
        return timeline
            .claim(Fact::apart(event.derived(DigestResolved::KIND), now(), &resolved(event.to_string())))
            .map(drop);
    }
    let refusal = |what: String| {
        Error::new(what).hint("`spine inbox` shows the list. Other items leave it when their cause is gone.")
    };
    let fact = match find(machine, id)? {
        Subject::Job(id) => {
            let job = jobs::job(timeline, id)?;
            if !job.status().has_stopped() {
                return Err(refusal(format!("job {} is still {}", id.short(), job.status())));
            }
            Fact::once(id.as_cycle(), &job.states.to_string(), now(), &resolved(id.to_string()))
        }
        Subject::Cycle(id) => match record(timeline, id)? {
            cycle if cycle.status() == Status::Failed => {
                Fact::once(id, "", now(), &resolved(task_of(&cycle)))
            }
            cycle if cycle.status() == Status::Completed && cycle.queued.spec.worktree.is_some() => {
                Fact::once(id, "", now(), &resolved(id.to_string()))
            }
            _ => {
                return Err(refusal(format!(
                    "cycle {} has not failed, so it is on no watch list",
                    id.short()
                )));
            }
        },
    };
    timeline.claim(fact).map(drop)
}

/// Dismisses every cycle that was queued before then and failed. Returns how many had not been already.
pub fn dismiss_failures_before(machine: &Machine, before: Time, by: &str) -> Result<usize> {
    let filter = CycleFilter { stage: Some(Stage::Ended(Status::Failed)), ..CycleFilter::default() };
    let fact = |id: CycleId| {
        Fact::once(id, "", now(), &DigestResolved { thread: id.to_string(), by: by.to_owned() }.into())
    };
    let old =
        machine.ledger.cycles(&machine.timeline, &filter, None)?.into_iter().filter(|head| head.at < before);
    Ok(machine.timeline.append(old.map(|head| fact(head.id)).collect())?.into_iter().flatten().count())
}
