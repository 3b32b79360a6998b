//! One cycle, from its turn in the queue to its outcome.

use std::sync::atomic::{AtomicBool, Ordering};

use spine_agents::Job;
use spine_core::{
    CycleId, CycleSpec, DriverKind, Error, Payload, Result, Sandbox,
    fold::Record,
    kinds::{CycleStarted, MessageSent, Purpose, WorkspaceChanged},
    text::one_line,
};

use crate::{
    Host, checks, dispatch::Crew, locks::Lock, outcome::blocked, recorder::Recorder, run_folder::RunFolder,
    session::Session, stop::Stop, watch::Watch, workspace::Workspace,
};

pub(crate) fn new_id() -> CycleId {
    ulid::Ulid::generate().into()
}

/// A recorded cycle that this process holds.
pub struct Cycle<'a> {
    pub(crate) host: &'a Host,
    pub(crate) record: Record,
    /// Present if this process also dispatched it.
    pub(crate) crew: Option<Crew>,
    pub(crate) folder: RunFolder,
}

/// A cycle at work.
struct Run<'a> {
    host: &'a Host,
    spec: &'a CycleSpec,
    folder: &'a RunFolder,
    recorder: Recorder<'a>,
    watch: Watch<'a>,
    /// Its place in the queue, which it keeps until its outcome is recorded.
    place: Vec<Lock>,
}

impl Cycle<'_> {
    pub fn id(&self) -> CycleId {
        self.record.id
    }

    /// Runs the cycle to its outcome. Setting `interrupted` cancels it. An error means that the outcome could
    /// not be recorded; the next command then closes the cycle as lost.
    pub fn run(self, interrupted: &AtomicBool) -> Result<()> {
        let Self { host, record, crew, folder } = self;
        let (id, spec) = (record.id, record.queued.spec.clone());
        let (recorder, watch) =
            (Recorder::new(&host.timeline, record), Watch::new(host, id, &spec, interrupted));
        let mut run = Run { host, spec: &spec, folder: &folder, recorder, watch, place: Vec::new() };
        let detached = crew.is_none();
        let outcome = run.work(crew);
        if detached && interrupted.load(Ordering::Relaxed) && run.recorder.record.work.started_at.is_none() {
            // The machine is shutting down. The cycle stays queued for the next command to pick up.
            return run.recorder.flush();
        }
        run.tidy();
        let Run { recorder, place: _place, .. } = run;
        // The folder goes only once the outcome is safe.
        host.conclude(recorder, outcome).map_err(|error| {
            let message = format!(
                "cycle {} was stopped, and its outcome could not be recorded: {}",
                id.short(),
                error.message
            );
            Error { message, ..error }
        })?;
        host.let_go(folder);
        Ok(())
    }
}

impl Run<'_> {
    fn work(&mut self, crew: Option<Crew>) -> Result<(), Stop> {
        let (host, spec) = (self.host, self.spec);
        self.place = host.await_turn(self.folder, &mut self.recorder, &mut self.watch)?;
        self.watch.start(&mut self.recorder)?;
        self.recorder.record(CycleStarted { host: host.name.clone(), pid: std::process::id() });
        self.recorder.flush()?;
        let mut crew = crew.map_or_else(|| host.crew(&self.recorder.record, self.folder), Ok)?;
        let mut workspace = Workspace::snapshot(
            &self.folder.path,
            &spec.settings,
            &host.not_work(&crew.agent),
            crew.driver.placeholders(),
        )?;
        let outcome = self.rounds(&mut crew, &mut workspace).and_then(|()| blocked(&mut self.recorder));
        // A worktree's branch is the cycle's own, so even unfinished work belongs on it.
        let committed = if spec.worktree.is_some() || (spec.commit && outcome.is_ok()) {
            self.commit(&mut workspace)
        } else {
            Ok(())
        };
        workspace.warnings.drain(..).for_each(|warning| self.recorder.warn(warning));
        outcome.and(committed.map_err(Stop::from))
    }

    /// The agent's turn and the checks, again for each fix.
    fn rounds(&mut self, crew: &mut Crew, workspace: &mut Workspace) -> Result<(), Stop> {
        let (host, spec, lock) = (self.host, self.spec, self.folder.keeper_lock());
        let mut opening = MessageSent { purpose: Purpose::Prompt, text: spec.prompt.clone() };
        loop {
            let worked = Session::run(
                host,
                &spec.settings,
                crew.driver.as_mut(),
                &mut self.recorder,
                &mut self.watch,
                &lock,
                opening,
            );
            let listed = self.changes(workspace).map(|changed| self.recorder.record(changed));
            worked.and(listed.map_err(Stop::from))?;
            let failed = checks::run(
                spec,
                crew.job.round,
                crew.driver.as_ref(),
                &mut self.recorder,
                &mut self.watch,
                &lock,
            );
            workspace.remove_placeholders();
            let failed = failed?;
            let Some(first) = failed.first() else { return Ok(()) };
            if crew.job.round == spec.fix {
                self.recorder.evidence = Some(format!("{}\n{}", first.output, first.result.command));
                return Err(
                    checks::failure(first, &crew.job, &host.timeline.redactor().text(&first.output)).into()
                );
            }
            workspace.overlook_recent()?;
            opening = MessageSent { purpose: Purpose::Fix, text: checks::feedback(&failed) };
            crew.job = Job {
                resume: self.recorder.record.work.session_id.clone(),
                round: crew.job.round + 1,
                ..crew.job.clone()
            };
            crew.driver = crew.agent.drive(crew.job.clone())?;
        }
    }

    fn changes(&self, workspace: &mut Workspace) -> Result<WorkspaceChanged> {
        let let_past = self.recorder.record.work.approvals.allowed > 0 && self.spec.driver != DriverKind::Acp;
        if self.spec.settings.sandbox == Sandbox::ReadOnly && !let_past {
            // It could not write, and it did not wait for those who can: what differs is theirs.
            workspace.remove_placeholders();
            return Ok(WorkspaceChanged::default());
        }
        let mut changed = workspace.changes()?;
        if self.spec.settings.sandbox.confines() && !let_past {
            // It could not commit, so these are a relative's or the user's.
            changed.changes.commits.clear();
        }
        Ok(changed)
    }

    fn commit(&mut self, workspace: &mut Workspace) -> Result<()> {
        if !self.recorder.record.work.checks.is_empty() {
            // A check may have rewritten the agent's files, as a formatter does, and that is what passed.
            workspace.overlook_recent()?;
        }
        let mut changed = self.changes(workspace)?;
        if changed.changes.files.is_empty() {
            return Ok(());
        }
        changed.changes.commits.extend(workspace.commit(&self.host.commit_message(&self.recorder.record))?);
        self.recorder.record(changed);
        Ok(())
    }

    /// Accounts for what the cycle leaves over: words that came too late, and its worktree.
    fn tidy(&mut self) {
        self.watch.read_control(&mut self.recorder, false).ok();
        for late in self.watch.inbox.drain(..) {
            if let Payload::SteerRequested(steer) = late {
                self.recorder
                    .warn(format!("this came too late to reach the agent: {}", one_line(&steer.text, 100)));
            }
        }
        let (record, Some(worktree)) = (&mut self.recorder.record, &self.spec.worktree) else { return };
        // One that an earlier cycle made may hold that cycle's ignored files, which git would not miss.
        let disposable =
            worktree.path.ends_with(record.id.to_string()) && record.work.changes.ignored.is_empty();
        if !disposable || !matches!(self.host.release_worktree(worktree, Some(record.id)), Ok(None)) {
            record.work.merge = Some(worktree.merge_command());
        }
    }
}
