//! Set-up and checks as a cycle would run them, with no agent. Nothing is recorded.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Instant,
};

use serde::Serialize;
use spine_agents::BROKEN_SANDBOX;
use spine_core::{CycleSpec, Error, Result, kinds::CheckResult, spec::Worktree};
use spine_verify::{Checker, Command, Unfixable, setup::Setup};
use spine_workspace::{Repository, interruptible, worktree as git};

use crate::{machine::Machine, prepare, run_folder::RunFolder, worktrees};

#[derive(Debug, Default, Serialize)]
pub struct Trial {
    /// Set-up succeeded, and every check passed.
    pub passed: bool,
    pub project: Option<String>,
    pub setup: Vec<Tried>,
    pub checks: Vec<Tried>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Tried {
    #[serde(flatten)]
    pub result: CheckResult,
    /// Redacted.
    pub output: String,
    /// What to do, if it failed in a way that no change to the code could mend.
    pub hint: Option<String>,
}

pub enum Progress<'a> {
    Started(&'a str),
    /// With whether it is part of set-up.
    Ended(&'a Tried, bool),
}

struct Trier<'a, F> {
    machine: &'a Machine,
    spec: &'a CycleSpec,
    folder: &'a RunFolder,
    interrupted: &'a AtomicBool,
    started: Instant,
    tell: F,
}

/// A worktree in `spec` has no branch, and is removed afterwards.
pub fn run(
    machine: &Machine,
    spec: &CycleSpec,
    folder: &RunFolder,
    interrupted: &AtomicBool,
    tell: impl FnMut(Progress<'_>),
) -> Result<Trial> {
    let tried = Trier { machine, spec, folder, interrupted, started: Instant::now(), tell }.run();
    if let Some(worktree) = spec.worktree.as_ref().filter(|worktree| worktree.path.exists()) {
        discard(machine, worktree)?;
    }
    tried
}

fn discard(machine: &Machine, worktree: &Worktree) -> Result<()> {
    worktrees::take_turn(&machine.home).and_then(|_turn| git::remove(worktree))
}

impl<F: FnMut(Progress<'_>)> Trier<'_, F> {
    fn run(mut self) -> Result<Trial> {
        let (Machine { home, agents, .. }, spec, id) = (self.machine, self.spec, self.folder.id);
        let warnings = interruptible(|| worktrees::ensure(home, id, spec), || self.may_go_on())?;
        let mut trial = Trial {
            project: spec.project_settings.as_ref().map(|project| project.name.clone()),
            warnings,
            ..Trial::default()
        };
        let spare = agents.keys().find_map(|name| self.machine.agent(name).ok()?.bundled_bubblewrap());
        let mut checker = prepare::checker(home, spec, self.folder, spare)?;
        if let Some(worktree) = &spec.worktree
            && let Some(setup) = Setup::due(spec, Repository::required(&worktree.path, "set-up")?)?
        {
            let before = setup.begin()?;
            trial.setup = self.commands(&checker, setup.commands(&checker)?, true)?;
            if !trial.setup.iter().all(|tried| tried.result.passed) {
                return Ok(trial);
            }
            trial.warnings.extend(setup.finish(&before, true)?);
        }
        if let Some(fault) = checker.probe()? {
            return Err(
                Error::new(format!("the checks' sandbox does not work here: {fault}")).hint(BROKEN_SANDBOX)
            );
        }
        let commands =
            spec.checks.iter().map(|command| checker.check(command, None)).collect::<Result<_>>()?;
        trial.checks = self.commands(&checker, commands, false)?;
        trial.passed = trial.checks.iter().all(|tried| tried.result.passed);
        Ok(trial)
    }

    fn may_go_on(&self) -> bool {
        !self.interrupted.load(Ordering::Relaxed) && !self.spec.timeout.passed(self.started.elapsed())
    }

    fn commands(&mut self, checker: &Checker<'_>, commands: Vec<Command>, setup: bool) -> Result<Vec<Tried>> {
        let mut all = Vec::new();
        for command in commands {
            (self.tell)(Progress::Started(&command.command));
            let ran = command.run(&self.folder.keeper_lock(), || self.may_go_on())?;
            if !self.may_go_on() {
                return Err(Error::new(format!(
                    "`{}` was interrupted, or reached the time limit of {}",
                    ran.result.command, self.spec.timeout
                )));
            }
            let (output, failed) =
                (self.machine.timeline.redactor().text(&ran.output).into_owned(), !ran.result.passed);
            let unfixable =
                Unfixable::of(&ran.result, &output, &checker.denials(setup), "").filter(|_| failed && !setup);
            let tried = Tried {
                result: ran.result,
                output,
                hint: unfixable.map(|why| why.next_step(self.spec.worktree.is_some())),
            };
            (self.tell)(Progress::Ended(&tried, setup));
            all.push(tried);
            if setup && failed {
                break;
            }
        }
        Ok(all)
    }
}
