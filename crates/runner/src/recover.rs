//! Closes cycles whose runner died. Nothing is run again, since agents have side effects.

use spine_core::{CycleId, Reason, Result, Sandbox, Status, fold::Record};

use crate::{
    Host, detached,
    dispatch::TASK_FILE,
    process::STOP_TIME,
    recorder::Recorder,
    run_folder::{RunFolder, Taken, await_keeper},
    stop::Stop,
    workspace::Workspace,
};

impl Host {
    /// Picks up what has outlasted its process on this host: cycles, the queue, and receipts to deliver.
    pub fn recover(&self) -> Result<()> {
        for id in RunFolder::all(&self.home) {
            if let Taken::Free(folder) = RunFolder::take(&self.home, id)? {
                self.take_over(id, folder)?;
            }
        }
        self.send_couriers()
    }

    fn take_over(&self, id: CycleId, folder: RunFolder) -> Result<()> {
        // A runner can die before its first event, and then there is nothing to close.
        if self.is_dispatched(id)? {
            // Its agent was never started, so nothing is done twice.
            if folder.path.join(TASK_FILE).exists() && self.record(id)?.status() == Status::Queued {
                return detached::spawn(&self.home, detached::RUNNER, &id.to_string(), folder.into_lock());
            }
            self.close_lost(id, Some(&folder))?;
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
        Ok(record)
    }

    pub fn close_if_lost(&self, id: CycleId) -> Result<()> {
        match RunFolder::take(&self.home, id)? {
            Taken::Free(folder) => self.take_over(id, folder),
            // Only its own host can know.
            Taken::Missing if self.record(id)?.queued.host == self.name => self.close_lost(id, None),
            Taken::Held | Taken::Missing => Ok(()),
        }
    }

    /// Lists what a lost cycle changed, and in a worktree commits it, as its runner would have.
    fn salvage(&self, folder: &RunFolder, recorder: &mut Recorder<'_>) -> Result<()> {
        let Some(mut workspace) = Workspace::reopen(&folder.path)? else { return Ok(()) };
        let (spec, mut changed) = (&recorder.record.queued.spec, workspace.changes()?);
        if spec.settings.sandbox == Sandbox::ReadOnly && recorder.record.work.approvals.allowed == 0 {
            return Ok(());
        }
        let commit = spec
            .worktree
            .as_ref()
            .map(|_| workspace.commit(&self.commit_message(&recorder.record)))
            .transpose();
        changed.changes.commits.extend(commit.clone().ok().flatten().flatten());
        recorder.record(changed);
        commit.map(drop)
    }

    fn close_lost(&self, id: CycleId, folder: Option<&RunFolder>) -> Result<()> {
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
        self.conclude(recorder, Err(Stop::Failed(lost)))
    }
}
