//! One cycle, from its turn in the queue to its outcome.

use std::sync::atomic::{AtomicBool, Ordering};

use spine_agents::Job;
use spine_core::{
    CycleId, CycleSpec, Error, Payload, Result,
    fold::Record,
    kinds::{CycleStarted, MessageSent, Purpose},
    text::one_line,
};

use crate::{
    Host, checks,
    dispatch::Crew,
    locks::Lock,
    outage::patiently,
    outcome::{blocked, changes},
    recorder::Recorder,
    run_folder::RunFolder,
    session::Session,
    stop::Stop,
    watch::Watch,
    workspace::Workspace,
};

pub(crate) fn new_id() -> CycleId {
    ulid::Ulid::generate().into()
}

/// A recorded cycle that this process holds, or has sent to a worker.
pub struct Cycle<'a> {
    pub(crate) host: &'a Host,
    pub(crate) record: Record,
    /// Present if this process also dispatched it.
    pub(crate) crew: Option<Crew>,
    /// `None` if it was sent to a worker.
    pub(crate) folder: Option<RunFolder>,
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
        let Some(folder) = folder else { return host.await_worker(id, interrupted) };
        if record.finished.is_some() {
            host.let_go(folder);
            return Ok(());
        }
        let (recorder, watch) =
            (Recorder::new(&host.timeline, record, &folder), Watch::new(host, id, &spec, interrupted));
        let mut run = Run { host, spec: &spec, folder: &folder, recorder, watch, place: Vec::new() };
        let detached = crew.is_none();
        let outcome = run.work(crew, interrupted);
        if detached && interrupted.load(Ordering::Relaxed) && run.recorder.record.work.started_at.is_none() {
            // The machine is shutting down. The cycle stays queued for the next command to pick up.
            return run.recorder.flush();
        }
        run.tidy();
        let Run { recorder, place: _place, .. } = run;
        // The folder goes only once the outcome is safe.
        host.conclude(recorder, outcome, interrupted).map_err(|error| {
            let what = match error.outage {
                true => "has ended, and the next command here will deliver its outcome",
                false => "was stopped, and its outcome could not be recorded",
            };
            let message = format!("cycle {} {what}: {}", id.short(), error.message);
            Error { message, ..error }
        })?;
        host.let_go(folder);
        Ok(())
    }
}

impl Run<'_> {
    fn work(&mut self, crew: Option<Crew>, interrupted: &AtomicBool) -> Result<(), Stop> {
        let (host, spec) = (self.host, self.spec);
        // A worker leaves this to the runner, and the queue looks at the folder.
        spec.worktree.iter().try_for_each(|worktree| host.ensure_worktree(worktree, &spec.settings.cwd))?;
        self.place = host.await_turn(self.folder, &mut self.recorder, &mut self.watch)?;
        self.watch.start(&mut self.recorder)?;
        self.recorder.claim(
            CycleStarted { host: host.name.clone(), pid: std::process::id(), base: None },
            interrupted,
        )?;
        let mut crew = crew
            .map_or_else(|| patiently(interrupted, || host.crew(&self.recorder.record, self.folder)), Ok)?;
        let mut workspace = Workspace::snapshot(
            &self.folder.path,
            &spec.settings,
            &host.not_work(&crew.agent),
            crew.driver.placeholders(),
        )?;
        let outcome = self.rounds(&mut crew, &mut workspace).and_then(|()| blocked(&mut self.recorder));
        // A worktree's branch is the cycle's own, so even unfinished work belongs on it.
        let committed = if spec.worktree.is_some() || (spec.commit && outcome.is_ok()) {
            host.commit_changes(&mut self.recorder, &mut workspace)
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
            let listed =
                changes(&self.recorder.record, workspace).map(|changed| self.recorder.record(changed));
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
        let disposable = worktree.is_made_by(record.id) && record.work.changes.ignored.is_empty();
        if !disposable || !matches!(self.host.release_worktree(worktree, Some(record.id)), Ok(None)) {
            record.work.merge = Some(worktree.merge_command());
        }
    }
}
