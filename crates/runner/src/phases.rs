//! One cycle, from its turn to its outcome: prepare, set up, baseline, agent, verify, grade, keep.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use spine_agents::BROKEN_SANDBOX;
use spine_core::{
    Error, Payload, Reason, Result,
    fold::Record,
    kinds::{CycleStarted, MessageSent, Purpose},
};
use spine_timeline::offline::retry_while_offline;
use spine_verify::{Checker, remove_throwaway};
use spine_workspace::{Workspace, interruptible, is_cache};

use crate::{
    capability, decline,
    dispatch::Dispatch,
    grade::Shortfall,
    machine::Machine,
    outcome::{self, blocked},
    prepare::{self, PreparedAgent, excluded_folders},
    recorder::Recorder,
    run::Run,
    run_folder::RunFolder,
    session::Session,
    stop::Stop,
    watch::Watch,
    worktrees,
};

/// How long git has to find that a worktree is empty.
const CLEARING_TIME: Duration = Duration::from_secs(5);

pub enum Ending {
    /// Its outcome is recorded, so its folder can go.
    Finished,
    /// The machine is shutting down, and its agent never started. It goes back in the queue.
    Postponed,
}

/// Runs a cycle whose turn has come. Setting `interrupted` cancels it.
/// An error means that the outcome could not be recorded; recovery then closes the cycle.
pub fn run(
    machine: &Machine,
    dispatch: &dyn Dispatch,
    record: Record,
    folder: &RunFolder,
    interrupted: &AtomicBool,
) -> Result<Ending> {
    let (id, spec) = (record.id, record.queued.spec.clone());
    let recorder = Recorder::new(&machine.timeline, record, folder);
    let watch = Watch::new(machine, dispatch, id, &spec, interrupted);
    let mut run = Run::new(machine, &spec, folder, recorder, watch);
    let outcome = run.phases();
    remove_throwaway(&prepare::agents_cache(id));
    if interrupted.load(Ordering::Relaxed) && folder.has_task() {
        return run.recorder.flush().map(|()| Ending::Postponed);
    }
    run.warn_of_undelivered_steers();
    run.remove_empty_worktree(dispatch);
    tracing::info!(cycle = %id, completed = outcome.is_ok(), "ended");
    outcome::conclude(&machine.timeline, run.recorder, outcome, interrupted).map_err(|error| {
        let what = if error.outage {
            "has ended, and the next command here will deliver its outcome"
        } else {
            "was stopped, and its outcome could not be recorded"
        };
        Error { message: format!("cycle {} {what}: {}", id.short(), error.message), ..error }
    })?;
    Ok(Ending::Finished)
}

impl<'a> Run<'a> {
    fn phases(&mut self) -> Result<(), Stop> {
        let (mut agent, mut checker) = self.prepare()?;
        if let Err(failed) = self.set_up(&checker, true, false)? {
            return Err(self.failure(&checker, &failed));
        }
        self.try_sandboxes(&mut agent, &mut checker)?;
        let mut workspace = self.baseline(&agent)?;
        let worked = self.rounds(&mut agent, &checker, &mut workspace);
        workspace.remove_placeholders();
        self.keep(&mut workspace, worked)?;
        // Committing can still cast doubt on the checks.
        self.weakness(&self.recorder.evidence()).map_or(Ok(()), |shortfall| Err(shortfall.failure.into()))
    }

    /// The agent's turn and the checks, again for each fix.
    fn rounds(
        &mut self,
        agent: &mut PreparedAgent,
        checker: &Checker<'_>,
        workspace: &mut Workspace,
    ) -> Result<(), Stop> {
        let mut message = MessageSent { purpose: Purpose::Prompt, text: decline::prompt_of(self.spec) };
        loop {
            self.agent(agent, workspace, message)?;
            if let Some(declined) = decline::declined(&self.recorder.record) {
                return Err(declined.into());
            }
            let feedback = match self.verify(checker, workspace)? {
                Err(failed) if self.may_fix(checker, &failed) => failed.feedback(),
                Err(failed) => return Err(self.failure(checker, &failed)),
                Ok(()) => match self.grade(checker, workspace)? {
                    None => return blocked(&mut self.recorder),
                    Some(Shortfall { feedback: Some(feedback), .. }) if self.round < self.spec.fix => {
                        feedback
                    }
                    Some(shortfall) => return Err(shortfall.failure.into()),
                },
            };
            self.git(|| workspace.overlook_recent())?;
            message = MessageSent { purpose: Purpose::Fix, text: feedback };
            self.next_round();
            agent.next_round(self.recorder.record.work.session_id.clone())?;
        }
    }

    /// Claims the cycle, and gives it its base commit, its worktree and its agent.
    fn prepare(&mut self) -> Result<(PreparedAgent, Checker<'a>), Stop> {
        let (machine, interrupted, folder, spec) =
            (self.machine, self.watch.interrupted, self.folder, self.spec);
        self.watch.start(&mut self.recorder)?;
        let base = retry_while_offline(interrupted, || worktrees::base(&machine.timeline, spec))?;
        self.recorder
            .claim(CycleStarted { host: machine.name.clone(), pid: std::process::id(), base }, interrupted)?;
        folder.forget_task();
        tracing::info!(cycle = %folder.id, agent = spec.agent, "started");
        let record = self.recorder.record.clone();
        for warning in self.git(|| worktrees::ensure(&machine.home, folder.id, &record.queued.spec))? {
            self.recorder.warn(warning);
        }
        self.prepare_to_commit()?;
        if !spec.grading.hidden_checks.is_empty() && !spec.settings.sandbox.confines() {
            self.recorder.warn("the hidden checks were not hidden, since the agent had full access");
        }
        let agent = retry_while_offline(interrupted, || PreparedAgent::new(machine, &record, folder))?;
        let mut checker = prepare::checker(&machine.home, spec, folder, agent.agent.bundled_bubblewrap())?;
        checker.hidden_folders =
            retry_while_offline(interrupted, || prepare::hidden_folders(machine, &record))?;
        Ok((agent, checker))
    }

    /// Comes after set-up, which fills the caches that both sandboxes read.
    fn try_sandboxes(&mut self, agent: &mut PreparedAgent, checker: &mut Checker<'_>) -> Result<(), Stop> {
        let broken = |error: Error| Stop::from(Reason::SandboxBroken.because(error.message, BROKEN_SANDBOX));
        if let Some(fault) = checker.probe().map_err(broken)? {
            return Err(broken(Error::new(format!("the checks' sandbox does not work here: {fault}"))));
        }
        Ok(agent.add_variables(checker.agents_variables()?)?)
    }

    /// Comes before the agent's process starts, so that nothing its start-up writes is in the snapshot.
    fn baseline(&mut self, agent: &PreparedAgent) -> Result<Workspace, Stop> {
        let (Machine { home, .. }, spec, scratch) = (self.machine, self.spec, &self.folder.path);
        let (excluded, placeholders) = (excluded_folders(home, &agent.agent), agent.driver.placeholders());
        let earlier = if spec.commits() { self.earlier_cycles()? } else { Vec::new() };
        self.git(|| {
            let mut workspace = Workspace::snapshot(scratch, &spec.settings, &excluded, placeholders)?;
            workspace.keeps_new_files = spec.commits();
            for cycle in earlier {
                workspace.take_over_leftovers(&home.leftovers().join(cycle.id.to_string()))?;
            }
            Ok(workspace)
        })
    }

    /// Gives the agent a message, follows it until it has stopped, and lists what it changed.
    fn agent(
        &mut self,
        agent: &mut PreparedAgent,
        workspace: &mut Workspace,
        message: MessageSent,
    ) -> Result<(), Stop> {
        tracing::debug!(cycle = %self.folder.id, round = self.round, "agent");
        workspace.agent_starts()?;
        let (timeline, lock) = (&self.machine.timeline, self.folder.keeper_lock());
        let (settings, driver) = (&self.spec.settings, agent.driver.as_mut());
        let worked =
            Session::run(timeline, settings, driver, &mut self.recorder, &mut self.watch, &lock, message);
        if worked.is_ok() && agent.invocation.mcp.is_some() && !capability::was_used(self.folder) {
            self.recorder.warn("the agent never started Spine's MCP server, so it could not delegate");
        }
        let listed = self.list_changes(workspace, true);
        if listed.is_err() {
            self.recorder.warn(format!(
                "git failed or was too slow, so its changes are not listed; they are in {}",
                settings.cwd.display()
            ));
        }
        worked.and(listed)
    }

    fn warn_of_undelivered_steers(&mut self) {
        self.watch.read_control(&mut self.recorder, false).ok();
        for late in self.watch.inbox.drain(..) {
            if let Payload::SteerRequested(steer) = late {
                self.recorder.warn(outcome::undelivered_steer(&steer.text));
            }
        }
    }

    /// A worktree that holds anything stays.
    fn remove_empty_worktree(&mut self, dispatch: &dyn Dispatch) {
        let (Record { id, work, queued, .. }, machine) = (&self.recorder.record, self.machine);
        let Some(worktree) = queued.spec.worktree.clone().filter(|worktree| worktree.path.exists()) else {
            return;
        };
        // One that an earlier cycle made may hold that cycle's ignored files, which git would not miss.
        let holds_work = !work.changes.is_empty() || work.changes.ignored.iter().any(|path| !is_cache(path));
        if worktree.is_made_by(*id) && !holds_work {
            let (id, is_unused) = (*id, work.turns == 0);
            // Not under the cycle's deadline, which may have passed.
            let started = Instant::now();
            let release = || worktrees::release_if_untouched(machine, dispatch, &worktree, id, is_unused);
            interruptible(release, || started.elapsed() < CLEARING_TIME).ok();
        }
    }
}
