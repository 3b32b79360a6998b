//! Closes cycles whose runner died. Nothing is run again, since agents have side effects.

use spine_core::{CycleId, Reason, Result, Status, fold::Record};

use crate::{
    Host,
    outage::AT_ONCE,
    outcome::changes,
    process::STOP_TIME,
    recorder::Recorder,
    run_folder::{RunFolder, Taken, await_keeper},
    stop::Stop,
    workspace::Workspace,
};

impl Host {
    /// Picks up what has outlasted its process on this host: cycles, the queue, and receipts to deliver.
    pub fn recover(&self) -> Result<()> {
        let take = |id| match RunFolder::take(&self.home, id)? {
            Taken::Free(folder) => self.take_over(id, folder),
            Taken::Held | Taken::Missing => Ok(()),
        };
        // One that cannot be picked up must not hold up the rest.
        let taken: Vec<Result<()>> = RunFolder::all(&self.home).into_iter().map(take).collect();
        self.send_couriers().and(taken.into_iter().collect())
    }

    pub(crate) fn take_over(&self, id: CycleId, folder: RunFolder) -> Result<()> {
        let record = self.is_dispatched(id)?.then(|| self.record(id)).transpose()?;
        let is_ours = |record: &Record| {
            let links = &record.queued.links;
            links.on.is_none() || (links.request.is_none() && record.queued.host == self.name)
        };
        match record {
            None if !folder.is_of(self) => return Ok(()),
            Some(record) if is_ours(&record) => {
                // Its outcome may be among them.
                self.timeline.spool(&folder.path).deliver()?;
                // Its agent was never started, so nothing is done twice.
                if folder.has_task() && self.record(id)?.status() == Status::Queued {
                    return self.start_runner(id, folder);
                }
                self.close_lost(id, Some(&folder))?;
            }
            // Its runner died before its first event, or another worker won it.
            _ => self.unpost(id),
        }
        self.let_go(folder);
        Ok(())
    }

    /// A cycle's record, closed first if its runner is gone.
    pub fn settled_record(&self, id: CycleId) -> Result<Record> {
        let record = self.record(id)?;
        if record.finished.is_some() {
            return Ok(record);
        }
        // On a full disk it cannot be closed yet, and must still be readable.
        let closed = self.close_if_lost(id);
        let mut record = self.record(id)?;
        record.work.warnings.extend(
            closed
                .err()
                .map(|error| format!("its runner is gone, and that cannot be recorded: {}", error.message)),
        );
        let silence = self.silence_of(&record)?;
        record.work.warnings.extend(silence);
        Ok(record)
    }

    pub fn close_if_lost(&self, id: CycleId) -> Result<()> {
        match RunFolder::take(&self.home, id)? {
            Taken::Free(folder) => self.take_over(id, folder),
            // Only its own host can know. Homes that share a timeline may share a name too, so there it is left
            // to the worker, whose name is its own.
            Taken::Missing if self.timeline.shared().is_none() => {
                let queued = self.record(id)?.queued;
                if queued.host == self.name && queued.links.on.is_none() {
                    self.close_lost(id, None)
                } else {
                    Ok(())
                }
            }
            Taken::Held | Taken::Missing => Ok(()),
        }
    }

    /// Lists what a lost cycle changed, and in a worktree commits it, as its runner would have.
    fn salvage(&self, folder: &RunFolder, recorder: &mut Recorder<'_>) -> Result<()> {
        let Some(mut workspace) = Workspace::reopen(&folder.path)? else { return Ok(()) };
        if recorder.record.queued.spec.worktree.is_some() {
            return self.commit_changes(recorder, &mut workspace);
        }
        changes(&recorder.record, &mut workspace).map(|changed| recorder.record(changed))
    }

    pub(crate) fn close_lost(&self, id: CycleId, folder: Option<&RunFolder>) -> Result<()> {
        // Read under the lock: the runner may have finished just before it let go.
        let record = self.record(id)?;
        if record.finished.is_some() {
            return Ok(());
        }
        let mut recorder = Recorder::taking_over(&self.timeline, record);
        recorder.usage_complete = false;
        if let Some(folder) = folder {
            await_keeper(&folder.keeper_lock(), STOP_TIME);
            if let Err(error) = self.salvage(folder, &mut recorder) {
                recorder.warn(format!("its changes could not be listed or committed: {}", error.message));
            }
        }
        let lost = Reason::RunnerLost.because(
            "the runner ended without recording an outcome: it was killed, or its machine stopped or ran out of disk",
            format!("What it changed is still in place: see `spine diff {}`. Nothing was run again.", id.short()),
        );
        recorder.record.work.merge =
            recorder.record.queued.spec.worktree.as_ref().map(|worktree| worktree.merge_command());
        self.conclude(recorder, Err(Stop::Failed(lost)), &AT_ONCE)
    }
}
