//! Runs a cycle that has its turn, in this process, and hands that turn on.

use std::{path::Path, sync::atomic::AtomicBool};

use spine_core::{CycleId, Result, fold::Record, kinds::DelegationRequested};
use spine_runner::{Dispatch, Ending, Machine, Resumption, RunFolder};
use spine_timeline::offline::retry_while_offline;

use crate::{
    admission::agent_of_turn,
    delegation, outbox,
    provider_wait::ProviderWait,
    queue::{self, Entry, Queue, SavedTask},
    record::entry_for,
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
    fn save_task(&self, record: &Record, folder: &RunFolder, resumption: Resumption) -> Result<()> {
        let (Self(machine), Resumption { agents, gives_up_at, awaits_answer }) = (self, resumption);
        let provider = ProviderWait::of(machine, record, &agents, gives_up_at);
        let entry =
            Entry { after: Vec::new(), provider, awaits_answer, ..entry_for(machine, record, false)? };
        // Its deliveries are in the outbox already.
        let task = SavedTask {
            queued: record.queued.clone(),
            deliveries: Vec::new(),
            environment: queue::environment(&machine.timeline),
        };
        queue::write(&folder.task_file(), &entry, Some(&task))
    }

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
    let agent = agent_of_turn(&machine.home, record.id).unwrap_or_default();
    match spine_runner::run(machine, &Local(machine), record, &folder, &agent, interrupted)? {
        Ending::Paused => {
            Queue::of(&machine.home, &machine.timeline).push(folder.id, &folder.task_file())?;
            folder.unlock();
            wake_or_start(machine)?;
        }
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
