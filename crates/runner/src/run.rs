//! What a cycle's phases share.

use std::time::{Duration, Instant};

use spine_core::{
    CycleSpec, Result,
    kinds::{CheckCompleted, CheckRun, CheckStarted},
};
use spine_verify::{Command, Ran, evidence::EarlierRuns};
use spine_workspace::{Workspace, interruptible};

use crate::{
    machine::Machine, outcome::own_changes, paused::Carried, recorder::Recorder, run_folder::RunFolder,
    stop::Stop, watch::Watch,
};

/// How long git has to list and keep an agent's work, once its cycle must stop.
const GIT_GRACE: Duration = Duration::from_secs(5);

pub(crate) struct Run<'a> {
    pub machine: &'a Machine,
    pub spec: &'a CycleSpec,
    pub folder: &'a RunFolder,
    pub recorder: Recorder<'a>,
    pub watch: Watch<'a>,
    pub carried: Carried,
    /// The agent's patch so far.
    pub patch: String,

    /// The latest run of its checks.
    pub last_run: Vec<Ran>,
    pub earlier_runs: Option<EarlierRuns>,

    runs: u32,
    grace_began: Option<Instant>,
}

impl<'a> Run<'a> {
    pub fn new(
        machine: &'a Machine,
        spec: &'a CycleSpec,
        folder: &'a RunFolder,
        recorder: Recorder<'a>,
        watch: Watch<'a>,
    ) -> Self {
        Self {
            machine,
            spec,
            folder,
            recorder,
            watch,
            carried: Carried::default(),
            patch: String::new(),
            last_run: Vec::new(),
            earlier_runs: None,

            runs: 0,
            grace_began: None,
        }
    }

    pub fn next_round(&mut self) {
        (self.carried.round, self.runs) = (self.carried.round + 1, 0);
        let work = &mut self.recorder.record.work;
        (work.evidence, work.checked_tree, self.recorder.in_doubt) = (None, None, false);
    }

    /// Does work that runs git, while the cycle's deadlines and cancellation hold.
    pub fn git<T: Send>(&mut self, work: impl FnOnce() -> Result<T> + Send) -> Result<T, Stop> {
        let grace = if self.recorder.record.work.turns > 0 { GIT_GRACE } else { Duration::ZERO };
        let mut given_up = None;
        let done = interruptible(work, || {
            if let Err(stop) = self.watch.check(&mut self.recorder)
                && self.grace_began.get_or_insert_with(Instant::now).elapsed() >= grace
            {
                given_up = Some(stop);
            }
            given_up.is_none()
        });
        done.map_err(|error| given_up.unwrap_or_else(|| error.into()))
    }

    /// Records what differs from the baseline: now, or else as of the last look.
    pub fn list_changes(&mut self, workspace: &mut Workspace, look: bool) -> Result<(), Stop> {
        let (record, list) =
            (self.recorder.record.clone(), if look { Workspace::changes } else { Workspace::last_changes });
        let changed = self.git(|| own_changes(&record, workspace, list))?;
        self.patch.clone_from(&changed.patch);
        self.recorder.record(changed);
        Ok(())
    }

    /// Runs and records checks or set-up, and returns those that failed. Set-up ends at its first failure.
    pub fn commands(
        &mut self,
        commands: Vec<Command>,
        setup: bool,
        tree: Option<String>,
    ) -> Result<Vec<Ran>, Stop> {
        let (of, mut all) = (CheckRun { setup, tree, ..self.next_run() }, Vec::<Ran>::new());
        for (index, command) in commands.into_iter().enumerate() {
            if !setup || all.iter().all(|ran| ran.result.passed) {
                all.push(self.command(command, &of, index, None)?);
            }
        }
        let failed = all.iter().filter(|ran| !ran.result.passed).cloned().collect();
        self.last_run = if setup { Vec::new() } else { all };
        Ok(failed)
    }

    pub fn next_run(&mut self) -> CheckRun {
        self.runs += 1;
        CheckRun { round: self.carried.round, run: self.runs - 1, ..CheckRun::default() }
    }

    /// `deadline` stops only this command.
    pub fn command(
        &mut self,
        command: Command,
        of: &CheckRun,
        index: usize,
        deadline: Option<Instant>,
    ) -> Result<Ran, Stop> {
        tracing::debug!(cycle = %self.folder.id, of.round, of.run, of.setup, index, "command");
        self.watch.check(&mut self.recorder)?;
        self.recorder.record(CheckStarted { command: command.command.clone(), of: of.clone(), index });
        let ran = command.run(&self.folder.keeper_lock(), || {
            self.watch.check(&mut self.recorder).is_ok()
                && deadline.is_none_or(|deadline| Instant::now() < deadline)
        })?;
        if let Some(survivors) = &ran.survivors {
            self.recorder.warn(survivors);
        }
        // Taken for a failure, it could prove a change by failing on the old code.
        if ran.is_lost {
            self.watch.check(&mut self.recorder)?;
            let message = format!("Spine's process that ran `{}` was killed", ran.result.command);
            return Err(spine_core::Reason::RunnerLost
                .because(message, format!("Run it again with `spine retry {}`.", self.folder.id.short()))
                .into());
        }
        self.recorder.record(CheckCompleted {
            result: ran.result.clone(),
            of: of.clone(),
            index,
            output: ran.output.clone(),
        });
        self.watch.go_on().map(|()| ran)
    }
}
