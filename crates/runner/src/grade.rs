//! The grade phase: once the checks pass, what do they show about the whole task?

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use spine_core::{
    Failure, Reason, Result,
    evidence::Evidence,
    fold::Record,
    grade::{Experiment, Grade},
    kinds::{CheckRun, Level, Notice},
    text::some_of,
};
use spine_verify::{
    Checker, Command, Ran,
    evidence::{EarlierRuns, Experiments, Supervisor, Task},
    installed, setup,
};
use spine_workspace::Workspace;

use crate::{run::Run, stop::Stop};

/// Why work whose checks pass is still not done.
pub(crate) struct Shortfall {
    pub failure: Failure,
    /// What the agent is told, if another round could help.
    pub feedback: Option<String>,
}

impl Supervisor for Run<'_> {
    type Stop = Stop;

    fn interruptible<T: Send>(&mut self, work: impl FnOnce() -> Result<T> + Send) -> Result<T, Stop> {
        self.git(work)
    }

    fn experiment(
        &mut self,
        command: Command,
        kind: Experiment,
        tree: &str,
        limit: Option<Duration>,
    ) -> Result<Ran, Stop> {
        let of = CheckRun { experiment: Some(kind), tree: Some(tree.to_owned()), ..self.next_run() };
        self.command(command, &of, 0, limit.map(|limit| Instant::now() + limit))
    }
}

impl Run<'_> {
    pub(crate) fn grade(
        &mut self,
        checker: &Checker<'_>,
        workspace: &mut Workspace,
    ) -> Result<Option<Shortfall>, Stop> {
        if !self.spec.has_checks() {
            return Ok(None);
        }
        let (task, passed) = (self.task(workspace)?, std::mem::take(&mut self.last_run));
        let mut earlier = self
            .earlier_runs
            .take()
            .unwrap_or_else(|| EarlierRuns::new(&self.machine.home.passed_runs(), self.spec));
        let graded = Experiments::grade(self, checker, workspace, &mut earlier, &task, &passed)?;
        self.earlier_runs = Some(earlier);
        for warning in graded.warnings {
            self.recorder.warn(warning);
        }
        let work = &mut self.recorder.record.work;
        work.checked_tree.get_or_insert(task.change.new_tree);
        work.evidence = Some(graded.evidence);
        let evidence = self.recorder.evidence();
        let notice = Level::Info.notice(format!("{}: {}", evidence.grade, evidence.why));
        self.recorder.record(Notice { guarded_patch: Some(graded.guarded_patch), ..notice });
        Ok(match graded.failed_hidden {
            Some(number) => Some(self.hidden_failure(number)),
            None => self.weakness(&evidence),
        })
    }

    /// The agent learns that one failed, and nothing else.
    fn hidden_failure(&self, number: usize) -> Shortfall {
        let next_step = format!(
            "`spine show {} --checks` has its output, which the agent must not be given.",
            self.folder.id.short()
        );
        Shortfall {
            failure: Reason::CheckFailed.because(format!("hidden check {number} failed"), next_step),
            feedback: Some(
                "The task is not done: a check that you cannot see fails. Read the task again, and make the code right for every \
                 case that it describes, and not only for the tests that you can see."
                    .to_owned(),
            ),
        }
    }

    pub(crate) fn weakness(&mut self, evidence: &Evidence) -> Option<Shortfall> {
        let required = self.spec.grading.require.filter(|required| evidence.grade < *required)?;
        let (id, Evidence { grade, why, .. }) = (self.folder.id.short(), evidence);
        let next_step = match grade {
            Grade::Edited => format!(
                "`spine diff {id} --guarded` shows the edits. If the task is meant to make them, give --unguard GLOB."
            ),
            Grade::Passed if !evidence.unchanged => {
                format!("`spine continue {id} TEXT` can ask for a test that fails without the change.")
            }
            _ => format!("`spine show {id} --checks` has each run."),
        };
        // Sending it back again and again only teaches it to hide the edit.
        let goes_back =
            *grade == Grade::Edited && !std::mem::replace(&mut self.carried.was_told_of_edits, true);
        let files = some_of(&Vec::from_iter(evidence.guarded.iter().map(|file| file.path.clone())));
        let feedback = format!(
            "The task is not done: the checks pass only as you changed them. {why}\n\nThe original tests are what counts. Undo what you \
             changed in them or their settings{}, and fix the code. You may add tests. If the original tests cannot be made to pass, \
             say so and stop.",
            if evidence.guarded.is_empty() { String::new() } else { format!(" ({files})") }
        );
        Some(Shortfall {
            failure: Reason::WeakEvidence.because(
                format!("the evidence is `{grade}`, and `{required}` is required: {why}"),
                next_step,
            ),
            feedback: goes_back.then_some(feedback),
        })
    }

    /// From the task's first base, so that no later cycle launders an earlier one.
    fn task(&mut self, workspace: &mut Workspace) -> Result<Task, Stop> {
        let (spec, earlier, own) =
            (self.spec, self.cycles_in_this_folder()?, self.recorder.record.work.changes.clone());
        let (is_commit, patched) = (spec.commits(), self.patched_files(workspace)?);
        let stem = |record: &Record| self.machine.home.leftovers().join(record.id.to_string());
        let stems = Vec::from_iter(earlier.iter().map(|record| (stem(record), &record.work.changes)));
        let (change, mut without_originals) = self.git(|| {
            let new =
                if is_commit { workspace.plan_commit()?.tree } else { workspace.tree().unwrap_or_default() };
            if let Some(worktree) = &spec.worktree {
                return Ok((workspace.task_change(&worktree.base, &new)?, Vec::new()));
            }
            let (mut old, mut lost) = (workspace.first_tree(is_commit)?, Vec::new());
            for (stem, changes) in stems {
                match workspace.undo_earlier_cycle(&old, &stem, is_commit)? {
                    Some(before) => old = before,
                    None => lost.extend(changes.files.iter().map(|file| file.path.clone())),
                }
            }
            Ok((workspace.task_change(&old, &new)?, lost))
        })?;
        if !is_commit {
            let compared = BTreeSet::from_iter(change.files.iter().map(|file| file.path.as_str()));
            let in_submodule = |path: &str| {
                Path::new(path)
                    .ancestors()
                    .any(|above| above != "" && change.top.join(above).join(".git").exists())
            };
            let all = earlier.iter().flat_map(|record| &record.work.changes.files).chain(&own.files);
            let outside = all.filter(|file| {
                (file.added.is_none() || in_submodule(&file.path)) && !compared.contains(file.path.as_str())
            });
            without_originals.extend(outside.map(|file| file.path.clone()));
        }
        without_originals.retain(|path| !path.starts_with('/'));
        let all = earlier.iter().map(|record| &record.work.changes).chain([&own]);
        let mut ignored = Vec::from_iter(all.flat_map(|changes| changes.ignored.clone()));
        ignored.retain(|path| !path.starts_with('/') && change.top.join(path).symlink_metadata().is_ok());
        let has_other_effects = own.files.iter().any(|file| file.path.starts_with('/'))
            || !own.ignored_deleted.is_empty()
            || ignored.iter().any(|path| !spine_workspace::is_cache(path));
        Ok(Task {
            change,
            is_commit,
            is_disposable: false,
            ignored,
            without_originals,
            patched,
            has_other_effects,
        })
    }

    /// A `retry` in a new worktree starts afresh.
    fn cycles_in_this_folder(&self) -> Result<Vec<Record>> {
        let mut earlier = self.earlier_cycles()?;
        earlier.retain(|record| record.queued.spec.settings.cwd == self.spec.settings.cwd);
        Ok(earlier)
    }

    /// Installed files that the task has rewritten, from the top of its folder.
    pub(crate) fn patched_files(&mut self, workspace: &Workspace) -> Result<Vec<String>, Stop> {
        let (top, folders): (PathBuf, _) = workspace.ignored_folders();
        if folders.is_empty() {
            return Ok(Vec::new());
        }
        let first = self
            .cycles_in_this_folder()?
            .iter()
            .chain([&self.recorder.record])
            .filter_map(|record| record.work.started_at)
            .min();
        let began = SystemTime::UNIX_EPOCH
            + first.map_or(Duration::ZERO, |time| time.since(SystemTime::UNIX_EPOCH.into()));
        let since = workspace.repository().and_then(setup::finished_at).unwrap_or(began);
        let patched = self.git(|| Ok(installed::patched_since(&folders, since)))?;
        Ok(patched
            .iter()
            .map(|path| path.strip_prefix(&top).unwrap_or(path).to_string_lossy().into_owned())
            .collect())
    }
}
