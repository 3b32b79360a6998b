//! Puts a task on the timeline, and hands it to a runner.

use std::fs;

use spine_agents::{Agent, Driver, Job};
use spine_core::{Context, CycleId, Fact, Result, fold::Record, kinds::CycleQueued};
use spine_timeline::now;

use crate::{Cycle, Host, Task, detached, run_folder::RunFolder};

/// In a detached cycle's folder. The timeline's copy is redacted, and the agent must get the task as written.
pub(crate) const TASK_FILE: &str = "task.json";

/// A cycle's agent, ready to be started.
pub(crate) struct Crew {
    pub agent: Agent,
    pub job: Job,
    pub driver: Box<dyn Driver>,
}

impl Host {
    /// Checks a task against the installed agent and records it. One that is refused leaves no trace.
    pub fn dispatch(&self, task: Task) -> Result<Cycle<'_>> {
        let Task { id, queued, deliveries } = task;
        self.ledger.admit(&self.timeline, &queued.spec.agent, &queued.requested_by)?;
        let (folder, record) = (RunFolder::create(&self.home, id)?, Record::new(id, now(), queued));
        let prepare = || {
            let crew = self.crew(&record, &folder)?;
            self.post(id, &deliveries)?;
            self.timeline.claim(Fact::once(id, "", record.queued_at, &record.queued.clone().into()))?;
            record.queued.links.owner().iter().try_for_each(|parent| self.link(*parent, id, None))?;
            Ok(crew)
        };
        match prepare() {
            Ok(crew) => Ok(Cycle { host: self, record, crew: Some(crew), folder }),
            Err(error) => {
                record
                    .queued
                    .spec
                    .worktree
                    .iter()
                    .for_each(|worktree| drop(self.release_worktree(worktree, Some(id))));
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
        let task = fs::read(folder.path.join(TASK_FILE))
            .ok()
            .and_then(|task| serde_json::from_slice::<CycleQueued>(&task).ok());
        // Without it the next command would only start another runner, so the stored copy stands in.
        record.queued = task.unwrap_or(record.queued);
        Ok(Cycle { host: self, record, crew: None, folder })
    }
}

impl Cycle<'_> {
    /// Leaves the cycle to a runner of its own.
    pub fn detach(self) -> Result<()> {
        let task = serde_json::to_vec(&self.record.queued).context("cannot encode the task")?;
        let save = || {
            let draft = self.folder.path.join("task.draft");
            fs::write(&draft, task)?;
            fs::File::open(&draft)?.sync_all()?;
            fs::rename(draft, self.folder.path.join(TASK_FILE))
        };
        save().context("cannot save the task")?;
        detached::spawn(
            &self.host.home,
            detached::RUNNER,
            &self.record.id.to_string(),
            self.folder.into_lock(),
        )
    }
}
