//! Runs a cycle that has its turn, in this process, and hands that turn on.

use std::{path::Path, sync::atomic::AtomicBool};

use spine_core::{CycleId, Result, fold::Record, kinds::DelegationRequested};
use spine_runner::{Dispatch, Ending, Machine, RunFolder};
use spine_timeline::offline::retry_while_offline;

use crate::{
    delegation, outbox,
    queue::{self, Queue},
    start_dispatcher::{if_cycles_are_unowned, wake_or_start},
};

/// This machine's queue, as a runner sees it.
pub struct Local<'a>(pub &'a Machine);

impl Local<'_> {
    /// The body of a detached runner, which was given its folder's lock.
    pub fn run_detached(&self, id: CycleId, interrupted: &AtomicBool) -> Result<()> {
        let Self(machine) = self;
        let folder = RunFolder::inherit(&machine.home, id)?;
        let task = queue::read_task(&folder.task_file())?;
        outbox::enqueue(&machine.home, id, &task.deliveries, None)?;
        let mut record = retry_while_offline(interrupted, || spine_cycles::record(&machine.timeline, id))?;
        if record.finished.is_some() {
            release(machine, folder);
            return Ok(());
        }
        // The timeline's copy is redacted, and the agent must get the task as it was written.
        record.queued = task.queued;
        run(machine, record, folder, interrupted)
    }
}

impl Dispatch for Local<'_> {
    fn spawn_child(&self, parent: &Record, asked: DelegationRequested) -> Result<()> {
        delegation::spawn_child(self.0, parent, asked)
    }

    fn keep_going(&self, cycles: &[CycleId]) {
        if let Err(error) = if_cycles_are_unowned(self.0, cycles) {
            tracing::warn!("a child could not be picked up: {}", error.sentences());
        }
    }

    fn is_awaited(&self, folder: &Path) -> bool {
        let queue = Queue::of(&self.0.home, &self.0.timeline);
        queue
            .ids()
            .any(|id| queue::read_entry(&queue.file(id)).is_ok_and(|entry| entry.cwd.starts_with(folder)))
    }
}

pub(crate) fn run(
    machine: &Machine,
    record: Record,
    folder: RunFolder,
    interrupted: &AtomicBool,
) -> Result<()> {
    match spine_runner::run(machine, &Local(machine), record, &folder, interrupted)? {
        Ending::Finished => release(machine, folder),
        Ending::Postponed => {}
    }
    Ok(())
}

/// Clears up after a cycle whose outcome is recorded. Whatever fails here, the next command does.
pub(crate) fn release(machine: &Machine, folder: RunFolder) {
    let id = folder.id;
    folder.remove_and(|| drop(wake_or_start(machine)));
    outbox::start_own(machine, id).ok();
}
