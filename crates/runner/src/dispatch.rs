//! Puts a task on the timeline, and hands it to a runner.

use spine_agents::{Agent, Driver, Job};
use spine_core::{CycleId, Fact, Result, fold::Record};
use spine_timeline::now;

use crate::{Cycle, Host, Task, detached, run_folder::RunFolder};

/// A cycle's agent, ready to be started.
pub(crate) struct Crew {
    pub agent: Agent,
    pub job: Job,
    pub driver: Box<dyn Driver>,
}

impl Host {
    /// Checks a task against the installed agent and records it. One that is refused leaves no trace.
    pub fn dispatch(&self, task: Task) -> Result<Cycle<'_>> {
        self.ledger.admit(&self.timeline, &task.queued.spec.agent, &task.queued.requested_by)?;
        if task.queued.links.request.is_some() {
            return self.send(task);
        }
        let watch = task.watch();
        let Task { id, queued, deliveries, .. } = task;
        let (folder, record) = (RunFolder::create(self, id)?, Record::new(id, now(), queued));
        let prepare = || -> Result<Crew> {
            let crew = self.crew(&record, &folder)?;
            self.post(id, &deliveries)?;
            let queued = Fact::once(id, "", record.queued_at, &record.queued.clone().into());
            self.timeline.append([queued].into_iter().chain(watch).collect())?;
            record.queued.links.owner().iter().try_for_each(|parent| self.link(*parent, id, None))?;
            Ok(crew)
        };
        match prepare() {
            Ok(crew) => Ok(Cycle { host: self, record, crew: Some(crew), folder: Some(folder) }),
            // It may have been queued all the same. If so, the next command finds its folder and closes it.
            Err(error) if error.outage => Err(error),
            Err(error) => {
                record
                    .queued
                    .spec
                    .worktree
                    .iter()
                    .for_each(|worktree| drop(self.release_worktree(worktree, Some(id))));
                self.unpost(id);
                folder.remove();
                Err(error)
            }
        }
    }

    pub(crate) fn crew(&self, record: &Record, folder: &RunFolder) -> Result<Crew> {
        let (spec, agent) = (&record.queued.spec, self.agent(&record.queued.spec.agent)?);
        spec.worktree.iter().try_for_each(|worktree| self.ensure_worktree(worktree, &spec.settings.cwd))?;
        let job = Job {
            cycle: record.id,
            settings: spec.settings.clone(),
            params: spec.params.clone(),
            resume: self.conversation(record)?,
            shield: self.home.shield(&spec.settings, &agent.program)?,
            round: 0,
            instructions: agent.config.instructions.clone(),
            mcp: (!agent.config.delegate.is_empty())
                .then(|| self.mcp_server(record.id, folder))
                .transpose()?,
            scratch: folder.path.clone(),
        };
        Ok(Crew { driver: agent.drive(job.clone())?, agent, job })
    }

    /// The cycle that this process was started to run.
    pub(crate) fn adopt(&self, id: CycleId) -> Result<Cycle<'_>> {
        let (folder, mut record) = (RunFolder::inherit(&self.home, id)?, self.record(id)?);
        // Without it the next command would only start another runner, so the stored copy stands in.
        record.queued = folder.task().unwrap_or(record.queued);
        Ok(Cycle { host: self, record, crew: None, folder: Some(folder) })
    }

    /// For a folder that has its task.
    pub(crate) fn start_runner(&self, id: CycleId, folder: RunFolder) -> Result<()> {
        detached::spawn(self, detached::RUNNER, &id.to_string(), folder.into_lock())
    }
}

impl Cycle<'_> {
    /// Leaves the cycle to a runner of its own, or to the worker that it was sent to.
    pub fn detach(self) -> Result<()> {
        let Some(folder) = self.folder else { return Ok(()) };
        folder.save_task(&self.record.queued)?;
        self.host.start_runner(self.record.id, folder)
    }
}
