//! One cycle, from its turn to its outcome: prepare, baseline, agent, verify, keep.

use std::sync::atomic::{AtomicBool, Ordering};

use spine_agents::denial::Matcher;
use spine_core::{
    CycleSpec, Error, Payload, Result,
    fold::Record,
    kinds::{CheckCompleted, CheckStarted, CycleStarted, MessageSent, Purpose, ToolStatus},
};
use spine_process::Launch;
use spine_timeline::offline::retry_while_offline;
use spine_verify::Check;
use spine_workspace::Workspace;

use crate::{
    capability,
    dispatch::Dispatch,
    machine::Machine,
    outcome::{self, blocked, own_changes},
    prepare::{PreparedAgent, excluded_folders},
    recorder::Recorder,
    run_folder::RunFolder,
    session::Session,
    stop::Stop,
    watch::Watch,
    worktrees,
};

pub enum Ending {
    /// Its outcome is recorded, so its folder can go.
    Finished,
    /// The machine is shutting down, and its agent never started. It goes back in the queue.
    Postponed,
}

/// Runs a cycle whose turn has come. Setting `interrupted` cancels it. `agent` is given if this process has just
/// prepared it. An error means that the outcome could not be recorded; recovery then closes the cycle.
pub fn run(
    machine: &Machine,
    dispatch: &dyn Dispatch,
    record: Record,
    folder: &RunFolder,
    agent: Option<PreparedAgent>,
    interrupted: &AtomicBool,
) -> Result<Ending> {
    let (id, spec) = (record.id, record.queued.spec.clone());
    let recorder = Recorder::new(&machine.timeline, record, folder);
    let watch = Watch::new(machine, dispatch, id, &spec, interrupted);
    let mut run = Run { machine, dispatch, spec: &spec, folder, recorder, watch };
    let outcome = run.phases(agent);
    if interrupted.load(Ordering::Relaxed) && folder.has_task() {
        return run.recorder.flush().map(|()| Ending::Postponed);
    }
    run.warn_of_undelivered_steers();
    run.remove_empty_worktree();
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

struct Run<'a> {
    machine: &'a Machine,
    dispatch: &'a dyn Dispatch,
    spec: &'a CycleSpec,
    folder: &'a RunFolder,
    recorder: Recorder<'a>,
    watch: Watch<'a>,
}

impl Run<'_> {
    fn phases(&mut self, agent: Option<PreparedAgent>) -> Result<(), Stop> {
        let mut agent = self.prepare(agent)?;
        let mut workspace = self.baseline(&agent)?;
        let worked = self.rounds(&mut agent, &mut workspace);
        let kept = self.keep(&mut workspace, worked.is_ok());
        worked.and(kept)
    }

    /// The agent's turn and the checks, again for each fix.
    fn rounds(&mut self, agent: &mut PreparedAgent, workspace: &mut Workspace) -> Result<(), Stop> {
        let mut message = MessageSent { purpose: Purpose::Prompt, text: self.spec.prompt.clone() };
        loop {
            self.agent(agent, workspace, message)?;
            let failed = self.verify(agent);
            workspace.remove_placeholders();
            let failed = failed?;
            let Some(first) = failed.first() else { return blocked(&mut self.recorder) };
            if agent.invocation.round == self.spec.fix {
                return Err(self.check_failure(agent, first));
            }
            workspace.overlook_recent()?;
            message = MessageSent { purpose: Purpose::Fix, text: spine_verify::feedback(&failed) };
            agent.next_round(self.recorder.record.work.session_id.clone())?;
        }
    }

    /// Claims the cycle, and gives it its base commit, its worktree and its agent.
    fn prepare(&mut self, agent: Option<PreparedAgent>) -> Result<PreparedAgent, Stop> {
        let (machine, interrupted) = (self.machine, self.watch.interrupted);
        self.watch.start(&mut self.recorder)?;
        let base = retry_while_offline(interrupted, || worktrees::base(&machine.timeline, self.spec))?;
        self.recorder
            .claim(CycleStarted { host: machine.name.clone(), pid: std::process::id(), base }, interrupted)?;
        self.folder.forget_task();
        let record = &self.recorder.record;
        tracing::info!(cycle = %record.id, agent = self.spec.agent, "started");
        worktrees::ensure(&machine.home, &record.queued.spec)?;
        match agent {
            Some(agent) => Ok(agent),
            None => {
                Ok(retry_while_offline(interrupted, || PreparedAgent::new(machine, record, self.folder))?)
            }
        }
    }

    /// Comes before the agent's process starts, so that nothing its start-up writes is in the snapshot.
    fn baseline(&self, agent: &PreparedAgent) -> Result<Workspace> {
        let excluded = excluded_folders(&self.machine.home, &agent.agent);
        Workspace::snapshot(&self.folder.path, &self.spec.settings, &excluded, agent.driver.placeholders())
    }

    /// Gives the agent a message, follows it until it has stopped, and lists what it changed.
    fn agent(
        &mut self,
        agent: &mut PreparedAgent,
        workspace: &mut Workspace,
        message: MessageSent,
    ) -> Result<(), Stop> {
        tracing::debug!(cycle = %self.folder.id, round = agent.invocation.round, "agent");
        workspace.agent_starts()?;
        let (timeline, lock) = (&self.machine.timeline, self.folder.keeper_lock());
        let (settings, driver) = (&self.spec.settings, agent.driver.as_mut());
        let worked =
            Session::run(timeline, settings, driver, &mut self.recorder, &mut self.watch, &lock, message);
        if worked.is_ok() && agent.invocation.mcp.is_some() && !capability::was_used(self.folder) {
            self.recorder.warn("the agent never started Spine's MCP server, so it could not delegate");
        }
        let listed = own_changes(&self.recorder.record, workspace, Workspace::changes);
        let listed = listed.map(|changed| self.recorder.record(changed));
        worked.and(listed.map_err(Stop::from))
    }

    /// Runs every check, and returns those that failed.
    fn verify(&mut self, agent: &PreparedAgent) -> Result<Vec<CheckCompleted>, Stop> {
        let (spec, round, mut failed) = (self.spec, agent.invocation.round, Vec::new());
        for (index, command) in spec.checks.iter().cloned().enumerate() {
            tracing::debug!(cycle = %self.folder.id, round, index, "check");
            // A check runs code that the agent has edited.
            let (launch, enforced_by) = if spec.settings.sandbox.confines() && !spec.trust_checks {
                let confined = agent.driver.confine(&command)?;
                (confined.launch, Some(confined.enforced_by))
            } else {
                (Launch::shell(&command).in_folder(&spec.settings.cwd), None)
            };
            self.recorder.record(CheckStarted { command: command.clone(), round, index });
            let mut watched = Ok(());
            let ran = Check { command, launch, enforced_by }.run(&self.folder.keeper_lock(), || {
                watched = self.watch.check(&mut self.recorder);
                watched.is_ok()
            })?;
            if let Some(survivors) = ran.survivors {
                self.recorder.warn(survivors);
            }
            let check = CheckCompleted { result: ran.result, round, index, output: ran.output };
            self.recorder.record(check.clone());
            watched?;
            if !check.result.passed {
                failed.push(check);
            }
        }
        Ok(failed)
    }

    /// Commits the work, if that was asked for.
    fn keep(&mut self, workspace: &mut Workspace, completed: bool) -> Result<(), Stop> {
        // A worktree's branch is the cycle's own, so even unfinished work belongs on it.
        let wanted = self.spec.worktree.is_some() || (self.spec.commit && completed);
        let committed = if wanted { self.commit(workspace) } else { Ok(()) };
        for warning in workspace.warnings.drain(..) {
            self.recorder.warn(warning);
        }
        Ok(committed?)
    }

    fn commit(&mut self, workspace: &mut Workspace) -> Result<()> {
        if self.recorder.checked_since_agent {
            // A check may have rewritten the agent's files, as a formatter does, and that is what passed.
            workspace.overlook_recent()?;
        }
        let changed = own_changes(&self.recorder.record, workspace, Workspace::changes)?;
        outcome::commit(&self.machine.timeline, &mut self.recorder, workspace, changed)
    }

    fn check_failure(&mut self, agent: &PreparedAgent, check: &CheckCompleted) -> Stop {
        self.recorder.failure_text = Some(format!("{}\n{}", check.output, check.result.command));
        let output = self.machine.timeline.redactor().text(&check.output);
        let status =
            Matcher::new(&agent.invocation.settings, &agent.invocation.protected).status(true, &output);
        spine_verify::failure(self.folder.id, &check.result, &output, status == ToolStatus::Denied).into()
    }

    fn warn_of_undelivered_steers(&mut self) {
        self.watch.read_control(&mut self.recorder, false).ok();
        for late in self.watch.inbox.drain(..) {
            if let Payload::SteerRequested(steer) = late {
                self.recorder.warn(outcome::undelivered_steer(&steer.text));
            }
        }
    }

    /// A worktree that holds anything stays, and the receipt says how to merge it.
    fn remove_empty_worktree(&mut self) {
        let record = &mut self.recorder.record;
        let Some(worktree) = self.spec.worktree.as_ref().filter(|worktree| worktree.path.exists()) else {
            return;
        };
        // One that an earlier cycle made may hold that cycle's ignored files, which git would not miss.
        let disposable = worktree.is_made_by(record.id) && record.work.changes.ignored.is_empty();
        let release = || worktrees::release(self.machine, self.dispatch, worktree, Some(self.folder.id));
        if !disposable || !matches!(release(), Ok(None)) {
            record.work.merge = Some(worktree.merge_command());
        }
    }
}
