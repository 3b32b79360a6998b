//! Picks up what has outlasted its process on this host. Only a dispatcher's process does this.

use std::{fs, time::Duration};

use spine_core::{Context, CycleId, Error, Reason, Result, Status, fold::Record, kinds::CycleQueued};
use spine_cycles::{is_dispatched, record};
use spine_runner::{Machine, RunFolder, lost, outcome::end_unstarted, run_folder};
use spine_timeline::now;

use crate::{
    admission::Admission,
    detached,
    needs::Needs,
    outbox,
    queue::{self, Entry, Queue, SavedTask},
    start_dispatcher::{belongs_here, is_lost},
};

/// A cycle fails once this many of its runners have ended before it started.
const MAX_FAILED_STARTS: u32 = 4;
const PAUSE_AFTER_FAILED_START: Duration = Duration::from_millis(500);
/// Where the first release kept a detached cycle's task.
const FIRST_RELEASE_TASK_FILE: &str = "task.json";

/// Closes or requeues every cycle whose runner is gone. `named` are cycles that may have lost their folders too.
pub fn recover_cycles(machine: &Machine, named: &[CycleId]) -> Result<()> {
    let Machine { home, timeline, .. } = machine;
    // One that cannot be picked up must not hold up the rest.
    let mut results = Vec::new();
    for id in run_folder::all(home) {
        if is_lost(machine, id) {
            results.push(RunFolder::take_over(home, id).and_then(|folder| match folder {
                Some(folder) => recover(machine, folder),
                None => Ok(()),
            }));
        }
    }
    for id in named {
        if timeline.shared().is_none()
            && record(timeline, *id).is_ok_and(|record| belongs_here(machine, &record))
        {
            results.push(close_if_gone(machine, *id));
        }
    }
    run_folder::sweep(home);
    results.into_iter().collect()
}

/// Closes a cycle of this host's that has neither a run folder nor a queue entry, as after a restore.
pub(crate) fn close_if_gone(machine: &Machine, id: CycleId) -> Result<()> {
    let admission = Admission::lock(machine)?;
    // In this order: under the lock, a cycle can move only from its folder to the queue.
    if machine.home.run_folder(id).exists() || Queue::of(&machine.home, &machine.timeline).holds(id) {
        return Ok(());
    }
    drop(admission);
    lost::close(machine, id, None)
}

/// Deals with a folder that has no runner, and removes it.
pub(crate) fn recover(machine: &Machine, folder: RunFolder) -> Result<()> {
    let (Machine { home, timeline, .. }, id) = (machine, folder.id);
    let queue = Queue::of(home, timeline);
    let is_ours = |record: &Record| {
        let links = &record.queued.links;
        links.on.is_none() || (links.request.is_none() && record.queued.host == machine.name)
    };
    if is_dispatched(timeline, id)? && is_ours(&record(timeline, id)?) {
        // Its outcome may be among these.
        timeline.spool(&folder.path).deliver()?;
        let is_in_queue = queue::read_entry(&queue.file(id)).is_ok_and(|entry| !entry.attached);
        if !is_in_queue {
            requeue_or_close(machine, &queue, &folder)?;
        }
        if folder.is_paused() && queue.holds(id) {
            folder.unlock();
            queue.wake_dispatcher();
            return Ok(());
        }
    } else {
        // Its submitter died before its first event, or another worker won it.
        outbox::discard(home, id);
        if !is_dispatched(timeline, id)?
            && let Err(error) = spine_runner::trial::discard_left(machine, id)
        {
            tracing::warn!(%id, "a trial's worktree could not be removed: {}", error.message);
        }
    }
    folder.remove_and(|| {
        queue.wake_dispatcher();
    });
    Ok(())
}

fn requeue_or_close(machine: &Machine, queue: &Queue, folder: &RunFolder) -> Result<()> {
    let (Machine { home, timeline, .. }, id) = (machine, folder.id);
    let record = record(timeline, id)?;
    let (mut entry, task) = match saved_task(machine, folder, &record) {
        Ok(Some(saved)) => saved,
        Err(error) if error.outage => return Err(error),
        Err(error) if record.status() == Status::Queued => {
            return end_unstarted(timeline, record, error.into());
        }
        Ok(None) | Err(_) => return lost::close(machine, id, Some(folder)),
    };
    if detached::runner_was_tried(folder) {
        entry.failed_starts += 1;
        entry.not_before = Some(now().plus(PAUSE_AFTER_FAILED_START * entry.failed_starts));
    }
    // Its agent was never started, or was stopped in good order, so nothing is done twice.
    let is_paused = record.paused_at.is_some() && record.finished.is_none() && folder.is_paused();
    if (record.status() == Status::Queued || is_paused) && entry.failed_starts < MAX_FAILED_STARTS {
        tracing::info!(cycle = %id, failed_starts = entry.failed_starts, "back in the queue");
        queue::write(&folder.task_file(), &entry, Some(&task))?;
        return queue.push(id, &folder.task_file());
    }
    outbox::enqueue(home, id, &task.deliveries, Some(&task.environment))?;
    if record.status() != Status::Queued {
        return lost::close(machine, id, Some(folder));
    }
    let failure = Reason::RunnerLost.because(
        format!("its runner ended {MAX_FAILED_STARTS} times before the cycle had started"),
        format!("The log in {} may say why. Then: spine retry {}", home.logs().display(), id.short()),
    );
    end_unstarted(timeline, record, failure.into())
}

/// `None` for a cycle that was attached to a command, or that has started.
fn saved_task(machine: &Machine, folder: &RunFolder, record: &Record) -> Result<Option<(Entry, SavedTask)>> {
    if folder.has_task() {
        return Ok(Some((queue::read_entry(&folder.task_file())?, queue::read_task(&folder.task_file())?)));
    }
    let old = folder.path.join(FIRST_RELEASE_TASK_FILE);
    if record.status() != Status::Queued || !old.exists() {
        return Ok(None);
    }
    let bytes = fs::read(&old).context(format_args!("cannot read {}", old.display()))?;
    let queued: CycleQueued =
        serde_json::from_slice(&bytes).map_err(|_| Error::new("its saved task is damaged"))?;
    let entry = Entry {
        needs: Needs::of(&machine.timeline, record)?,
        cwd: queued.spec.settings.cwd.clone(),
        ..Entry::default()
    };
    // That release saved no environment, and its deliveries are in the outbox already.
    Ok(Some((
        entry,
        SavedTask { queued, deliveries: Vec::new(), environment: queue::environment(&machine.timeline) },
    )))
}
