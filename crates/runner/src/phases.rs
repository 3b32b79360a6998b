//! One cycle, from its turn to its outcome: prepare, set up, baseline, agent, verify, grade, keep.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use spine_agents::BROKEN_SANDBOX;
use spine_core::{
    Error, Reason, Result,
    fold::Record,
    kinds::{CycleResumed, CycleStarted, Handover, MessageSent, Purpose},
};
use spine_timeline::offline::retry_while_offline;
use spine_verify::{Checker, remove_throwaway};
use spine_workspace::{Workspace, interruptible, is_cache};

use crate::{
    capability, decline,
    dispatch::Dispatch,
    grade::Shortfall,
    handover,
    machine::Machine,
    outcome::{self, blocked},
    paused::Paused,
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
    /// Its folder stays, and the task file in it goes back in the queue.
    Paused,
}

const GO_ON: &str = "Your last turn was cut short by a limit or an outage at the model's provider, which is over. Go on with the task from where you stopped.";

/// What is known of a cycle before its phases borrow its spec.
struct Start {
    paused: Option<Paused>,
    base: Option<String>,
    handover: Option<Handover>,
}

impl Start {
    fn of(machine: &Machine, record: &Record, folder: &RunFolder, agent: &str) -> Result<Self> {
        let paused = record.paused_at.map(|_| Paused::read(folder)).transpose()?;
        let handover = handover::to(machine, record, agent, paused.as_ref().and_then(|paused| paused.cause))?;
        Ok(Self { paused, base: worktrees::base(&machine.timeline, &record.queued.spec)?, handover })
    }
}

/// Runs a cycle whose turn has come, with the `agent` that it was given the turn for.
/// Setting `interrupted` cancels it.
/// An error means that the outcome could not be recorded; recovery then closes the cycle.
pub fn run(
    machine: &Machine,
    dispatch: &dyn Dispatch,
    record: Record,
    folder: &RunFolder,
    agent: &str,
    interrupted: &AtomicBool,
) -> Result<Ending> {
    let (id, mut spec) = (record.id, record.queued.spec.clone());
    let start = retry_while_offline(interrupted, || Start::of(machine, &record, folder, agent));
    if let Ok(Start { base, handover, .. }) = &start {
        if let (Some(worktree), Some(base)) = (&mut spec.worktree, base) {
            worktree.base.clone_from(base);
        }
        if let Some(handover) = handover {
            spec.hand_to(&handover.to);
        }
    }
    let recorder = Recorder::new(&machine.timeline, record, folder);
    let watch = Watch::new(machine, dispatch, id, &spec, interrupted);
    let mut run = Run::new(machine, &spec, folder, recorder, watch);
    let outcome = start.map_err(Stop::from).and_then(|start| run.phases(start));
    remove_throwaway(&prepare::agents_cache(id));
    if outcome.is_ok() && folder.is_paused() {
        tracing::info!(cycle = %id, "paused");
        return Ok(Ending::Paused);
    }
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
    fn phases(&mut self, start: Start) -> Result<(), Stop> {
        let (mut workspace, worked) = match start.paused {
            None => self.begin(start.base, start.handover)?,
            Some(paused) => {
                let mut workspace = Workspace::reopen(&self.folder.path)?
                    .ok_or_else(|| Error::new("the paused cycle's snapshot is gone"))?;
                let worked = self.resume(&mut workspace, paused, start.handover);
                (workspace, worked)
            }
        };
        workspace.remove_placeholders();
        if worked.is_ok() && self.folder.is_paused() {
            return Ok(());
        }
        self.keep(&mut workspace, worked)?;
        // Committing can still cast doubt on the checks.
        self.weakness(&self.recorder.evidence()).map_or(Ok(()), |shortfall| Err(shortfall.failure.into()))
    }

    /// Returns its workspace, with how its rounds ended.
    fn begin(
        &mut self,
        base: Option<String>,
        handover: Option<Handover>,
    ) -> Result<(Workspace, Result<(), Stop>), Stop> {
        self.claim(base)?;
        let mut message = MessageSent { purpose: Purpose::Prompt, text: decline::prompt_of(self.spec) };
        if let Some(handover) = handover {
            self.recorder.record(handover);
            message.text = handover::briefing(&self.machine.timeline, &self.recorder.record, &message)?;
        }
        let (mut agent, mut checker) = self.prepare()?;
        if let Err(failed) = self.set_up(&checker, true, false)? {
            return Err(self.failure(&checker, &failed));
        }
        self.try_sandboxes(&mut agent, &mut checker)?;
        let mut workspace = self.baseline(&agent)?;
        let worked = self.rounds(&mut agent, &checker, &mut workspace, message.clone(), message);
        Ok((workspace, worked))
    }

    fn resume(
        &mut self,
        workspace: &mut Workspace,
        paused: Paused,
        handover: Option<Handover>,
    ) -> Result<(), Stop> {
        self.watch.resume(self.folder.id, &paused);
        (self.recorder.order, self.recorder.usage_complete, self.carried) =
            (paused.order, paused.usage_complete, paused.carried);
        self.carried.resumptions += 1;
        self.recorder.record(CycleResumed { pid: std::process::id() });
        self.recorder.flush()?;
        self.folder.forget_task();
        self.watch.start(&mut self.recorder)?;
        let answered = self.carried.questions.take_answered(&self.recorder.record);
        let is_new_conversation = handover.is_some() || paused.must_repeat;
        if let Some(handover) = handover {
            self.recorder.record(handover);
        }
        let record = &self.recorder.record;
        let (purpose, text) = if is_new_conversation {
            (Purpose::Resume, handover::briefing(&self.machine.timeline, record, &paused.message)?)
        } else if answered.is_empty() {
            (Purpose::Resume, GO_ON.to_owned())
        } else {
            (Purpose::Answer, Vec::from_iter(answered.iter().map(|group| group.message(record))).join("\n\n"))
        };
        let (mut agent, mut checker) = self.prepare()?;
        agent.resume(&self.carried, !is_new_conversation)?;
        self.try_sandboxes(&mut agent, &mut checker)?;
        let (settings, placeholders) = (&self.spec.settings, agent.driver.placeholders());
        self.git(|| workspace.resume(settings, placeholders))?;
        self.rounds(&mut agent, &checker, workspace, paused.message, MessageSent { purpose, text })
    }

    /// The agent's turn and the checks, again for each fix. `opening` is what the agent is told first, which after a
    /// pause is not the round's own `message`.
    fn rounds(
        &mut self,
        agent: &mut PreparedAgent,
        checker: &Checker<'_>,
        workspace: &mut Workspace,
        mut message: MessageSent,
        mut opening: MessageSent,
    ) -> Result<(), Stop> {
        loop {
            let reports = self.recorder.reports;
            match self.agent(agent, workspace, opening) {
                Err(Stop::Failed(failure)) if workspace.is_up_to_date() => {
                    let pause = self.pause_for_provider(failure, self.recorder.reports > reports)?;
                    return self.pause(pause, message, !agent.driver.keeps_refused_messages());
                }
                Ok(()) if self.carried.questions.are_awaited(&self.recorder) => {
                    return self.pause(self.pause_for_answers(), message, false);
                }
                worked => worked?,
            }
            if let Some(declined) = decline::declined(&self.recorder.record) {
                return Err(declined.into());
            }
            let feedback = match self.verify(checker, workspace)? {
                Err(failed) if self.may_fix(checker, &failed) => failed.feedback(),
                Err(failed) => return Err(self.failure(checker, &failed)),
                Ok(()) => match self.grade(checker, workspace)? {
                    None => return blocked(&mut self.recorder),
                    Some(Shortfall { feedback: Some(feedback), .. })
                        if self.carried.round < self.spec.fix =>
                    {
                        feedback
                    }
                    Some(shortfall) => return Err(shortfall.failure.into()),
                },
            };
            self.git(|| workspace.overlook_recent())?;
            message = MessageSent { purpose: Purpose::Fix, text: feedback };
            opening = message.clone();
            self.next_round();
            agent.next_round(self.recorder.record.work.session_id.clone())?;
        }
    }

    /// Claims the cycle, and gives it its base commit and its worktree.
    fn claim(&mut self, base: Option<String>) -> Result<(), Stop> {
        let (machine, interrupted, folder, spec) =
            (self.machine, self.watch.interrupted, self.folder, self.spec);
        self.watch.start(&mut self.recorder)?;

        self.recorder
            .claim(CycleStarted { host: machine.name.clone(), pid: std::process::id(), base }, interrupted)?;
        folder.forget_task();
        tracing::info!(cycle = %folder.id, agent = spec.agent, "started");
        for warning in self.git(|| worktrees::ensure(&machine.home, folder.id, spec))? {
            self.recorder.warn(warning);
        }
        self.prepare_to_commit()?;
        if !spec.grading.hidden_checks.is_empty() && !spec.settings.sandbox.confines() {
            self.recorder.warn("the hidden checks were not hidden, since the agent had full access");
        }
        Ok(())
    }

    fn prepare(&self) -> Result<(PreparedAgent, Checker<'a>), Stop> {
        let (machine, interrupted, folder, spec, record) =
            (self.machine, self.watch.interrupted, self.folder, self.spec, &self.recorder.record);
        let agent = retry_while_offline(interrupted, || PreparedAgent::new(machine, record, folder))?;
        let mut checker = prepare::checker(&machine.home, spec, folder, agent.agent.bundled_bubblewrap())?;
        checker.hidden_folders =
            retry_while_offline(interrupted, || prepare::hidden_folders(machine, record))?;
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
        tracing::debug!(cycle = %self.folder.id, round = self.carried.round, "agent");
        workspace.agent_starts()?;
        let worked = Session::run(self, agent.driver.as_mut(), message);
        if worked.is_ok() && agent.invocation.mcp.is_some() && !capability::was_used(self.folder) {
            self.recorder.warn("the agent never started Spine's MCP server, so it could not delegate");
        }
        let listed = self.list_changes(workspace, true);
        if listed.is_err() {
            self.recorder.warn(format!(
                "git failed or was too slow, so its changes are not listed; they are in {}",
                self.spec.settings.cwd.display()
            ));
        }
        worked.and(listed)
    }

    fn warn_of_undelivered_steers(&mut self) {
        self.watch.read_control(&mut self.recorder, false).ok();
        for late in self.watch.take_steers() {
            self.recorder.warn(outcome::undelivered_steer(&late));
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
