//! Set-up and checks as a cycle would run them, with no agent. Nothing is recorded.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use serde::Serialize;
use spine_agents::BROKEN_SANDBOX;
use spine_core::{
    CycleId, CycleSpec, Error, Result,
    evidence::Evidence,
    grade::{Experiment, Grade},
    kinds::CheckResult,
    spec::Worktree,
    text::some_of,
};
use spine_verify::{
    Checker, Command, Ran, Unfixable,
    evidence::{EarlierRuns, Experiments, Graded, Supervisor, Task},
    setup::Setup,
};
use spine_workspace::{Repository, Workspace, interruptible, is_lock_file, worktree as git};

use crate::{machine::Machine, prepare, run_folder::RunFolder, worktrees};

#[derive(Debug, Default, Serialize)]
pub struct Trial {
    /// Set-up succeeded, and every check passed.
    pub passed: bool,
    pub project: Option<String>,
    pub setup: Vec<Tried>,
    pub checks: Vec<Tried>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    graded: Option<Evidence>,
}

impl Trial {
    pub fn evidence(&self) -> Evidence {
        let checks = Vec::from_iter(self.checks.iter().map(|tried| tried.result.clone()));
        match self.setup.iter().find(|tried| !tried.result.passed) {
            Some(failed) => Evidence::new(
                Grade::None,
                format!("no check ran, since the set-up command `{}` failed", failed.result.command),
            ),
            None => self.graded.clone().unwrap_or_else(|| Evidence::without_experiments(&checks, false)),
        }
    }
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
    Experimented(&'a CheckResult),
}

struct Trier<'a, F> {
    machine: &'a Machine,
    spec: &'a CycleSpec,
    folder: &'a RunFolder,
    interrupted: &'a AtomicBool,
    started: Instant,
    tell: F,
    /// The latest run of its commands.
    last_run: Vec<Ran>,
}

/// A worktree in `spec` has no branch, and is removed afterwards. With a `base`, the change from there is graded.
pub fn run(
    machine: &Machine,
    spec: &CycleSpec,
    base: Option<&str>,
    folder: &RunFolder,
    interrupted: &AtomicBool,
    tell: impl FnMut(Progress<'_>),
) -> Result<Trial> {
    let tried =
        Trier { machine, spec, folder, interrupted, started: Instant::now(), tell, last_run: Vec::new() }
            .run(base);
    if let Some(worktree) = spec.worktree.as_ref().filter(|worktree| worktree.path.exists()) {
        discard(machine, worktree)?;
    }
    tried
}

/// Removes the worktree of a trial that was killed. `id` must be no cycle's.
pub fn discard_left(machine: &Machine, id: CycleId) -> Result<()> {
    let path = machine.home.worktrees().join(id.to_string());
    if !path.join(".git").exists() {
        return Ok(());
    }
    discard(machine, &Worktree { repository: path.clone(), path, ..Worktree::default() })
}

fn discard(machine: &Machine, worktree: &Worktree) -> Result<()> {
    worktrees::take_turn(&machine.home).and_then(|_turn| git::remove(worktree))
}

impl<F: FnMut(Progress<'_>)> Trier<'_, F> {
    fn run(mut self, base: Option<&str>) -> Result<Trial> {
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
            && let Some(setup) = Setup::due(spec, Repository::required(&worktree.path, "set-up")?, false)?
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
        if let Some(base) = base.filter(|_| trial.passed) {
            let graded = self.grade(&checker, base)?;
            let redacted = self.machine.timeline.redactor().text(&graded.evidence.why).into_owned();
            trial.graded = Some(Evidence { why: redacted, ..graded.evidence });
            trial.warnings.extend(graded.warnings);
        }
        Ok(trial)
    }

    fn grade(&mut self, checker: &Checker<'_>, base: &str) -> Result<Graded> {
        let (spec, scratch) = (self.spec, &self.folder.path);
        let (mut workspace, change) = self.interruptible(|| {
            let workspace = Workspace::snapshot(scratch, &spec.settings, &[], &[])?;
            workspace.task_change(base, &workspace.first_tree(true)?).map(|change| (workspace, change))
        })?;
        let since =
            self.interruptible(|| workspace.task_change(&change.new_tree, &workspace.first_tree(false)?))?;
        let rewritten =
            since.files.into_iter().filter(|file| file.old.is_some() && !is_lock_file(&file.path));
        let rewritten = Vec::from_iter(rewritten.map(|file| file.path));
        if !rewritten.is_empty() {
            let why = format!(
                "set-up or the checks rewrote {}, so they did not pass on the commit as it is",
                some_of(&rewritten)
            );
            let (evidence, guarded_patch) = (Evidence::new(Grade::None, why), String::new());
            return Ok(Graded { evidence, guarded_patch, failed_hidden: None, warnings: Vec::new() });
        }
        let (ignored, without_originals, patched) = Default::default();
        let task = Task {
            change,
            is_commit: true,
            is_disposable: true,
            ignored,
            without_originals,
            patched,
            has_other_effects: false,
        };
        let (passed, mut earlier) =
            (std::mem::take(&mut self.last_run), EarlierRuns::new(&self.machine.home.passed_runs(), spec));
        Experiments::grade(self, checker, &mut workspace, &mut earlier, &task, &passed)
    }

    fn command(&mut self, command: Command, title: &str, limit: Option<Duration>) -> Result<Ran> {
        (self.tell)(Progress::Started(title));
        let began = Instant::now();
        let ran = command.run(&self.folder.keeper_lock(), || {
            self.may_go_on() && limit.is_none_or(|limit| began.elapsed() < limit)
        })?;
        if ran.is_lost {
            return Err(Error::new(format!("the process that ran `{}` was killed", ran.result.command))
                .hint("Try again.")
                .outage());
        }
        if self.may_go_on() {
            return Ok(ran);
        }
        Err(Error::new(format!(
            "`{}` was interrupted, or reached the time limit of {}",
            ran.result.command, self.spec.timeout
        )))
    }

    fn may_go_on(&self) -> bool {
        !self.interrupted.load(Ordering::Relaxed) && !self.spec.timeout.passed(self.started.elapsed())
    }

    fn commands(&mut self, checker: &Checker<'_>, commands: Vec<Command>, setup: bool) -> Result<Vec<Tried>> {
        let mut all = Vec::new();
        for command in commands {
            let title = command.command.clone();
            let ran = self.command(command, &title, None)?;
            self.last_run.extend((!setup).then(|| ran.clone()));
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

impl<F: FnMut(Progress<'_>)> Supervisor for Trier<'_, F> {
    type Stop = Error;

    fn interruptible<T: Send>(&mut self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        interruptible(work, || self.may_go_on())
    }

    fn experiment(
        &mut self,
        command: Command,
        kind: Experiment,
        _: &str,
        limit: Option<Duration>,
    ) -> Result<Ran> {
        let title = format!("{}  # {}", command.command, kind.description());
        let ran = self.command(command, &title, limit)?;
        (self.tell)(Progress::Experimented(&ran.result));
        Ok(ran)
    }
}
