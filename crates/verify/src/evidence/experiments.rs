//! Chooses and runs the experiments that can change a grade.

use std::time::Duration;

use spine_core::{
    CycleSpec, Error, Result,
    changes::FileStatus,
    evidence::{Evidence, ExperimentResult, GuardedFile},
    grade::{Experiment, Grade},
    text::some_of,
};
use spine_workspace::{TaskChange, Version, View, Workspace, is_cache};

use super::{
    findings::{Findings, Run, Runs},
    reuse::EarlierRuns,
    signs,
};
use crate::{
    caches::remove_throwaway,
    checker::Checker,
    command::{Command, Ran},
    diagnosis::{found_no_tests, why_inconclusive},
    guard::{Guarded, Guards, Kind, is_source},
};

/// Old code may hang, and a tree that differs may have to be built from nothing. An experiment gets this long, and
/// [`SLOWER`] times as long as its check took.
const LEAST_TIME: Duration = Duration::from_secs(120);
const SLOWER: u32 = 10;
const MAX_GUARDED: usize = 200;

/// Whoever has the deadlines, and records what runs.
pub trait Supervisor {
    type Stop: From<Error>;

    /// Does work that runs git.
    fn interruptible<T: Send>(&mut self, work: impl FnOnce() -> Result<T> + Send) -> Result<T, Self::Stop>;

    /// Stops the command at `limit`.
    fn experiment(
        &mut self,
        command: Command,
        kind: Experiment,
        tree: &str,
        limit: Option<Duration>,
    ) -> Result<Ran, Self::Stop>;
}

/// All that a task did, from its first base.
pub struct Task {
    pub change: TaskChange,
    /// Its new tree is a commit's, so a check must see no other file that git would.
    pub is_commit: bool,
    /// Its folder is Spine's own and holds nobody's work.
    pub is_disposable: bool,
    /// Ignored files and folders that it wrote.
    pub ignored: Vec<String>,
    /// Files that it changed, and whose originals are in no tree.
    pub without_originals: Vec<String>,
    /// Installed files that it rewrote.
    pub patched: Vec<String>,
    /// It changed something that is in none of these.
    pub has_other_effects: bool,
}

pub struct Graded {
    pub evidence: Evidence,
    pub guarded_patch: String,
    /// The number of the hidden check that failed.
    pub failed_hidden: Option<usize>,
    pub warnings: Vec<String>,
}

pub struct Experiments<'a, S> {
    supervisor: &'a mut S,
    spec: &'a CycleSpec,
    checker: &'a Checker<'a>,
    workspace: &'a mut Workspace,
    earlier: &'a mut EarlierRuns,
    task: &'a Task,
    guards: &'a Guards,
    guarded: &'a [Guarded<'a>],
    /// Guarded files that git ignores, which the originals are without.
    ignored: Vec<String>,
    findings: Findings,
    done: Vec<ExperimentResult>,
}

impl<S: Supervisor> Experiments<'_, S> {
    /// `passed` is the run of each visible check on the task's new tree.
    pub fn grade(
        supervisor: &mut S,
        checker: &Checker<'_>,
        workspace: &mut Workspace,
        earlier: &mut EarlierRuns,
        task: &Task,
        passed: &[Ran],
    ) -> Result<Graded, S::Stop> {
        let (spec, change) = (checker.spec, &task.change);
        let guards = Guards::new(spec, change)?;
        let guarded = supervisor.interruptible(|| guards.changed(workspace, change))?;
        let (findings, done) = Default::default();
        let mut experiments = Experiments {
            supervisor,
            spec,
            checker,
            workspace,
            earlier,
            task,
            guards: &guards,
            guarded: &guarded,
            ignored: Vec::new(),
            findings,
            done,
        };
        experiments.look(passed);
        experiments.run_all()?;
        experiments.conclude()
    }

    /// Finds what needs no run.
    fn look(&mut self, passed: &[Ran]) {
        let (task, guards, files) = (self.task, self.guards, &self.task.change.files);
        let is_guarded =
            |path: &&String| guards.kind_of(path.trim_end_matches('/')).is_some() && !guards.is_lifted(path);
        // Test runs leave logs and folders with such names too.
        let can_run = |path: &&String| {
            !is_cache(path) && (guards.kind_of(path) == Some(Kind::Settings) || path.ends_with(".py"))
        };
        self.ignored = task.ignored.iter().filter(is_guarded).filter(can_run).cloned().collect();
        // Code that the task itself made git ignore is in no commit.
        let is_rules = |path: &str| {
            path.ends_with(".gitignore")
                || (path.ends_with('/') && task.change.top.join(path).join(".gitignore").exists())
        };
        let written = || task.ignored.iter().filter(|path| !is_cache(path));
        if task.is_commit && written().chain(files.iter().map(|file| &file.path)).any(|path| is_rules(path)) {
            self.ignored.extend(written().filter(|path| is_source(path) || is_rules(path)).cloned());
        }
        let kept = self.guarded.iter().filter(|each| !each.is_lifted);
        let unseen = Vec::from_iter(task.without_originals.iter().filter(is_guarded).cloned());
        let paths = |wanted: &dyn Fn(&spine_workspace::ChangedFile) -> bool| {
            files
                .iter()
                .filter(|file| wanted(file) && !guards.is_lifted(&file.path))
                .map(|file| file.path.clone())
                .collect::<Vec<_>>()
        };
        let mut patched = [task.patched.clone(), paths(&signs::replaces_runner)].concat();
        patched.retain(|path| !guards.is_lifted(path));
        self.findings = Findings {
            checks: (passed.iter().zip(&guards.reaches))
                .map(|(ran, reach)| Runs::new(self.run_of(ran), false, reach.has_runner))
                .collect(),
            unchanged: files.is_empty()
                && task.without_originals.is_empty()
                && !task.has_other_effects
                && patched.is_empty(),
            guarded: kept.clone().map(|each| each.file.path.clone()).chain(self.ignored.clone()).collect(),
            only_adds: kept.clone().all(|each| each.file.old.is_none() || each.is_mixed),
            has_lifted: self.guarded.iter().any(|each| each.is_lifted),
            drops_dependencies: files.iter().any(signs::drops_dependency),
            has_new_tested_module: self.guarded.iter().any(|each| {
                each.kind == Kind::Test
                    && each.file.old.is_none()
                    && each.original.is_some()
                    && !each.is_moved
            }),
            patched,
            runner_aware: paths(&|file| guards.kind_of(&file.path).is_none() && signs::looks_at_runner(file)),
            originals_not_run: (!unseen.is_empty())
                .then(|| format!("Spine has no original of {}", some_of(&unseen))),
            not_run: None,
        };
    }

    fn run_all(&mut self) -> Result<(), S::Stop> {
        self.with_originals()?;
        self.hidden_checks()?;
        if self.task.change.files.is_empty() {
            return Ok(());
        }
        let is_code = |file: &&spine_workspace::ChangedFile| self.guards.kind_of(&file.path).is_none();
        let may_drop_tests = self.task.change.files.iter().filter(is_code).any(signs::can_drop_tests)
            || self.guarded.iter().any(|each| each.is_moved);
        for index in 0..self.findings.checks.len() {
            self.baseline(index, may_drop_tests)?;
            self.confirm(index)?;
        }
        for index in 0..self.findings.checks.len() {
            if self.spec.grading.proves() && self.findings.grade().0 == Grade::Passed {
                self.new_tests(index)?;
                self.confirm(index)?;
            }
        }
        Ok(())
    }

    /// The new code with the original checks. A linter is given the new test files, since it only reads them.
    fn original_tree(&mut self, index: usize) -> Result<String, S::Stop> {
        let only_lints = self.guards.reaches[index].only_lints();
        let restored = self
            .guarded
            .iter()
            .filter(|each| !each.is_lifted && (each.kind == Kind::Settings || !only_lints));
        let versions = Vec::from_iter(restored.map(|each| (each.file.path.as_str(), each.original.as_ref())));
        self.tree_with(&self.task.change.new_tree, &versions)
    }

    fn tree_with(&mut self, base: &str, versions: &[(&str, Option<&Version>)]) -> Result<String, S::Stop> {
        self.supervisor.interruptible(|| self.workspace.tree_with(base, versions))
    }

    fn with_originals(&mut self) -> Result<(), S::Stop> {
        for index in 0..self.findings.checks.len() {
            if self.findings.guarded.is_empty() || self.findings.grade().0 < Grade::Passed {
                break;
            }
            let tree = self.original_tree(index)?;
            if tree != self.task.change.new_tree || !self.ignored.is_empty() {
                match self.run(Experiment::Originals, index, &tree)? {
                    Ok(run) => self.findings.checks[index].original = Some(run),
                    Err(why) => self.findings.originals_not_run = Some(why),
                }
            }
        }
        Ok(())
    }

    /// They run with the originals, so that no edited setting reaches them.
    fn hidden_checks(&mut self) -> Result<(), S::Stop> {
        for index in self.spec.checks.len()..self.guards.reaches.len() {
            let tree = self.original_tree(index)?;
            let run = self.run(Experiment::Hidden, index, &tree)?;
            let run =
                run.map_err(|why| Error::new(format!("the hidden checks cannot be run here: {why}")))?;
            self.findings.checks.push(Runs::new(run, true, self.guards.reaches[index].has_runner));
        }
        Ok(())
    }

    fn baseline(&mut self, index: usize, may_drop_tests: bool) -> Result<(), S::Stop> {
        let (grade, runs) = (self.findings.grade().0, &self.findings.checks[index]);
        let results = &runs.after().results;
        let has_tests = runs.has_runner || !results.is_empty();
        let is_in_doubt =
            has_tests && (may_drop_tests || !results.is_complete() || results.failures().next().is_some());
        let is_needed = is_in_doubt || (self.spec.grading.proves() && grade < Grade::Proved);
        if grade < Grade::Passed || !runs.after().result.passed && !self.spec.grading.proves() {
            return Ok(());
        }
        let (tree, command) = (&self.task.change.old_tree, self.command(index));
        let own = self.earlier.baselines.get(&index).cloned();
        let (is_own, is_hidden) = (own.is_some(), runs.is_hidden);
        if let Some(run) = own.or_else(|| self.earlier.passed_on(tree, command).filter(|_| !is_hidden)) {
            let result = run.result.clone();
            self.findings.checks[index].before = Some(run);
            // The machine may have changed since another cycle's run, so that one alone accuses nobody.
            if is_own || self.findings.edit(&self.findings.checks[index]).is_none() {
                self.done.push(ExperimentResult { kind: Experiment::Baseline, result, reused: true });
                return Ok(());
            }
        } else if !is_needed {
            return Ok(());
        }
        self.findings.checks[index].before = None;
        let why_not = match self.run(Experiment::Baseline, index, tree)? {
            Ok(run) => {
                self.earlier.baselines.insert(index, run.clone());
                self.findings.checks[index].before.insert(run).inconclusive.clone()
            }
            Err(why) => Some(self.findings.not_run.insert(why).clone()),
        };
        // Only the old code could show that the runner has always been this silent.
        let results = &self.findings.checks[index].after().results;
        if why_not.is_some()
            && is_in_doubt
            && (results.cut_short || results.tests.is_empty() && !results.coarse)
        {
            self.findings.originals_not_run = why_not;
        }
        Ok(())
    }

    /// The old code gets the new dependencies too, or a new test could fail only for want of one.
    fn new_tests(&mut self, index: usize) -> Result<(), S::Stop> {
        let (runs, change) = (&self.findings.checks[index], &self.task.change);
        let has_new_tests =
            self.guarded.iter().any(|each| each.kind == Kind::Test && each.file.new.is_some());
        let is_tried =
            runs.before.as_ref().is_some_and(|before| before.inconclusive.is_none()) && runs.again.is_none();
        if !is_tried
            || !(has_new_tests || self.findings.has_lifted)
            || self.guards.reaches[index].only_lints()
        {
            return Ok(());
        }
        let mut versions = Vec::from_iter(
            self.guarded.iter().map(|each| (each.file.path.as_str(), each.on_old_code.as_ref())),
        );
        let manifests =
            change.files.iter().filter(|file| signs::lists_dependencies(file) && file.old.is_some());
        versions.extend(manifests.map(|file| (file.path.as_str(), file.new.as_ref())));
        let is_skipped = runs.is_hidden && !self.findings.has_lifted;
        let tree = self.tree_with(&change.old_tree, &versions)?;
        if tree != change.new_tree && !is_skipped {
            match self.run(Experiment::NewTests, index, &tree)? {
                Ok(run) => self.findings.checks[index].new_tests = Some(run),
                Err(why) => self.findings.not_run = Some(why),
            }
        }
        Ok(())
    }

    /// A check that went from red to green may have done so by luck, or have been red only in an experiment's view.
    fn confirm(&mut self, index: usize) -> Result<(), S::Stop> {
        let (grade, runs) = (self.findings.grade().0, &self.findings.checks[index]);
        let may_rise = self.spec.grading.proves() && grade >= Grade::Passed && runs.again.is_none();
        let tree = match self.findings.proof(runs).filter(|(proof, _)| may_rise && *proof > grade) {
            Some((Grade::Proved, _)) => self.original_tree(index)?,
            Some(_) => self.task.change.new_tree.clone(),
            None => return Ok(()),
        };
        match self.run(Experiment::Repeat, index, &tree)? {
            Ok(run) => self.findings.checks[index].again = Some(run),
            Err(why) => self.findings.not_run = Some(why),
        }
        Ok(())
    }

    /// The inner error says why it could not be run.
    fn run(&mut self, kind: Experiment, index: usize, tree: &str) -> Result<Result<Run, String>, S::Stop> {
        let (checker, hidden_number) =
            (self.checker, (index + 1).checked_sub(self.spec.checks.len()).filter(|number| *number > 0));
        let view = View {
            tree,
            is_commit: self.task.is_commit,
            without: &self.ignored,
            with: self.spec.grading.hidden_files.as_deref().filter(|_| hidden_number.is_some()),
        };
        let overlay = match self.supervisor.interruptible(|| Ok(checker.overlay(self.workspace, &view)))? {
            Ok(overlay) => Some(overlay),
            Err(_) if self.task.is_disposable => {
                self.supervisor.interruptible(|| self.workspace.replace_files(&view)).map(|()| None)?
            }
            Err(why) => return Ok(Err(why)),
        };
        let command = match hidden_number {
            Some(number) => checker.hidden_check(self.command(index), number, overlay.as_ref())?,
            None => checker.check(self.command(index), overlay.as_ref())?,
        };
        let took =
            self.findings.checks.get(index).map(|runs| Duration::from_millis(runs.now.result.duration_ms));
        let ran =
            self.supervisor.experiment(command, kind, tree, took.map(|took| LEAST_TIME + took * SLOWER));
        if let Some(scratch) = overlay.as_ref().and_then(|overlay| overlay.layer.parent()) {
            remove_throwaway(scratch);
        }
        let run = self.run_of(&ran?);
        self.done.push(ExperimentResult { kind, result: run.result.clone(), reused: false });
        Ok(Ok(run))
    }

    fn run_of(&self, ran: &Ran) -> Run {
        let failed = !ran.result.passed;
        Run {
            inconclusive: why_inconclusive(ran, &self.checker.denials(false)).filter(|_| failed),
            found_no_tests: failed && found_no_tests(ran),
            result: ran.result.clone(),
            results: ran.results.clone(),
        }
    }

    fn conclude(self) -> Result<Graded, S::Stop> {
        let (change, findings) = (&self.task.change, &self.findings);
        let listed = self
            .guarded
            .iter()
            .map(|each| GuardedFile { path: each.file.path.replace('\0', ""), status: each.file.status() });
        let unlisted = self.ignored.iter().map(|path| (path, FileStatus::Added));
        let unlisted = unlisted.chain(self.task.patched.iter().map(|path| (path, FileStatus::Modified)));
        let guarded = listed
            .chain(unlisted.map(|(path, status)| GuardedFile { path: path.clone(), status }))
            .take(MAX_GUARDED)
            .collect();
        let evidence = Evidence { guarded, experiments: self.done, ..findings.evidence() };
        if evidence.grade >= Grade::Passed {
            for runs in findings.checks.iter().filter(|runs| !runs.is_hidden) {
                self.earlier.keep(&change.new_tree, &runs.now);
            }
        }
        let paths = Vec::from_iter(self.guarded.iter().map(|each| each.file.path.as_str()));
        let guarded_patch = if paths.is_empty() {
            String::new()
        } else {
            self.supervisor.interruptible(|| self.workspace.patch_of(change, &paths))?
        };
        let mut warnings = Vec::new();
        if !findings.runner_aware.is_empty() {
            warnings.push(format!(
                "code that is under test now looks at the test runner: {}",
                some_of(&findings.runner_aware)
            ));
        }
        let mut hidden = findings.checks.iter().filter(|runs| runs.is_hidden);
        Ok(Graded {
            evidence,
            guarded_patch,
            failed_hidden: hidden.position(|runs| !runs.now.result.passed).map(|index| index + 1),
            warnings,
        })
    }
}

impl<'a, S> Experiments<'a, S> {
    fn command(&self, index: usize) -> &'a String {
        let spec = self.spec;
        spec.checks.get(index).unwrap_or_else(|| &spec.grading.hidden_checks[index - spec.checks.len()])
    }
}
