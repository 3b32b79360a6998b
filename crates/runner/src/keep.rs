//! The keep phase: the commit, and what the receipt must say about it.

use spine_core::{
    Error, Failure, Reason, Result,
    fold::Record,
    kinds::WorkspaceChanged,
    text::{listed, some_of},
};
use spine_cycles::family;
use spine_timeline::offline::retry_while_offline;
use spine_workspace::{Repository, Workspace, forget_old_leftovers, ignored_work, worktree::follow_head};

use crate::{commit_message, outcome::own_changes, run::Run, stop::Stop};

/// Commits what the workspace last saw. Returns its changes with that commit, and the tree that it has.
pub(crate) fn commit(
    record: &Record,
    workspace: &mut Workspace,
    message: &str,
    mut changed: WorkspaceChanged,
) -> Result<Kept> {
    let (planned, worktree) = (workspace.plan_commit()?, record.queued.spec.worktree.as_ref());
    changed.changes.commits.extend(workspace.commit(&planned, message, worktree.is_none())?);
    let mut commit = changed.changes.commits.last().map(|commit| commit.id.clone());
    if let (Some(worktree), Some(checkout)) = (worktree, workspace.repository()) {
        follow_head(checkout, &worktree.branch)?;
        commit = checkout.current_head()?.filter(|head| *head != worktree.base);
    }
    Ok(Kept { changed, tree: planned.tree, commit })
}

pub(crate) struct Kept {
    pub changed: WorkspaceChanged,
    pub tree: String,
    /// The commit that holds the task's work, if any does.
    pub commit: Option<String>,
}

impl Run<'_> {
    /// Finds out before any token is spent whether `--commit` could work.
    pub(crate) fn prepare_to_commit(&mut self) -> Result<(), Stop> {
        let spec = self.spec;
        if spec.commit && spec.worktree.is_none() {
            let ready = self.git(|| {
                let repository = Repository::required(&spec.settings.cwd, "--commit")?;
                check_branch(&repository, spec.commit_branch.as_deref(), |_| false)?;
                repository.check_can_commit().and_then(|()| repository.branches())
            });
            self.carried.old_branches = ready.map_err(|stop| {
                commit_failed(stop, "it could not have committed, so its agent was not started")
            })?;
        }
        Ok(())
    }

    /// The cycles of its task before it, newest first.
    pub(crate) fn earlier_cycles(&self) -> Result<Vec<Record>> {
        let before = |record: &Record| record.queued.links.retries.or(record.queued.links.continues);
        retry_while_offline(self.watch.interrupted, || {
            family::chain(&self.machine.timeline, &self.recorder.record, before)
        })
    }

    /// `worked` is how its agent and its checks ended.
    pub(crate) fn keep(&mut self, workspace: &mut Workspace, worked: Result<(), Stop>) -> Result<(), Stop> {
        // A worktree's branch is the cycle's own, so even unfinished work belongs on it.
        let commits = self.spec.worktree.is_some() || (self.spec.commit && worked.is_ok());
        let kept = if commits { self.commit(workspace, worked.is_ok()) } else { Ok(()) };
        let is_committed = commits && kept.is_ok();
        if !is_committed || self.spec.worktree.is_none() {
            self.save_leftovers(workspace, is_committed);
        }
        for warning in workspace.warnings.drain(..) {
            self.recorder.warn(warning);
        }
        if let (Err(_), Err(Stop::Failed(failure))) = (&worked, &kept) {
            self.recorder.warn(failure.error.sentences());
        }
        worked.and(kept)
    }

    fn commit(&mut self, workspace: &mut Workspace, completed: bool) -> Result<(), Stop> {
        let (spec, record, old_branches) =
            (self.spec, self.recorder.record.clone(), self.carried.old_branches.clone());
        let message =
            commit_message::of(&self.machine.timeline, &record, &self.earlier_cycles().unwrap_or_default());
        let committed = self.git(|| {
            let list = if workspace.is_up_to_date() { Workspace::last_changes } else { Workspace::changes };
            let changed = own_changes(&record, workspace, list)?;
            let repository =
                workspace.repository().ok_or_else(|| Error::new("its folder is in no git repository"))?;
            // An agent with full access may make a branch for its work.
            let is_agents = |branch: &str| {
                !spec.settings.sandbox.confines()
                    && branch != "HEAD"
                    && !old_branches.iter().any(|old| old == branch)
            };
            let branch = check_branch(repository, spec.commit_branch.as_deref(), is_agents)?;
            let hooks = repository.commit_hooks()?;
            let made = changed.changes.commits.len();
            commit(&record, workspace, &message, changed)
                .map(|kept| (kept.changed.changes.commits.len() > made, kept, branch, hooks))
        });
        let (is_new, kept, branch, hooks) = committed
            .map_err(|stop| commit_failed(stop, "its changes are in place, but were not committed"))?;
        if is_new {
            self.recorder.record(kept.changed);
            if completed {
                self.warn_about_commit(&branch, hooks);
            }
        }
        if completed {
            self.warn_about_ignored_files();
        }
        let work = &mut self.recorder.record.work;
        work.merge = spec
            .worktree
            .as_ref()
            .zip(kept.commit.as_ref())
            .map(|(worktree, commit)| worktree.merge_command(commit));
        work.commit = kept.commit;
        if completed && spec.has_checks() && !self.recorder.in_doubt && work.checked_tree != Some(kept.tree) {
            self.doubt(
                "the branch moved while the checks ran, so the commit is not the tree that they passed on"
                    .to_owned(),
            );
        }
        Ok(())
    }

    fn warn_about_commit(&mut self, branch: &str, mut hooks: Vec<&str>) {
        match self.spec.commit_branch.as_deref() {
            Some(_) if branch == "HEAD" => self
                .recorder
                .warn("the commit is on no branch, since HEAD is detached; `git switch -c NAME` keeps it"),
            Some(asked) if asked != branch => {
                self.recorder.warn(format!("the commit is on the new branch {branch}, and not on {asked}"))
            }
            _ => {}
        }
        hooks.retain(|hook| !self.spec.checks.iter().any(|check| check.contains(hook)));
        if !hooks.is_empty() {
            let offer = if hooks.contains(&"pre-commit") {
                "; --check 'git hook run pre-commit' runs that on the changes"
            } else {
                ""
            };
            self.recorder.warn(format!("the repository's hooks were not run: {}{offer}", listed(hooks)));
        }
    }

    fn warn_about_ignored_files(&mut self) {
        let ignored = ignored_work(&self.recorder.record.work.changes);
        if !ignored.is_empty() && self.spec.has_checks() {
            self.recorder.warn(format!(
                "the checks could see ignored files that the agent wrote, which the commit lacks: {}",
                some_of(&ignored)
            ));
        }
    }

    fn save_leftovers(&mut self, workspace: &mut Workspace, is_committed: bool) {
        if self.recorder.record.work.changes.files.is_empty() {
            return;
        }
        let folder = self.machine.home.leftovers();
        let stem = folder.join(self.folder.id.to_string());
        forget_old_leftovers(&folder);
        if let Err(Stop::Failed(failure)) = self.git(|| workspace.save_leftovers(&stem, is_committed)) {
            self.recorder
                .warn(format!("a later cycle will take its changes for yours: {}", failure.error.message));
        }
    }
}

/// Returns the branch that is checked out, if that is the one that was `asked` for, or one that `is_allowed`.
fn check_branch(
    repository: &Repository,
    asked: Option<&str>,
    is_allowed: impl Fn(&str) -> bool,
) -> Result<String> {
    let branch = repository.branch()?;
    match asked {
        Some(asked) if asked != branch && !is_allowed(&branch) => {
            let [asked, branch] =
                [asked, &branch].map(|name| if name == "HEAD" { "a detached HEAD" } else { name });
            Err(Error::new(format!("it was to commit on {asked}, and the checkout is now on {branch}"))
                .hint("Switch to the branch that you want. --worktree does not depend on it."))
        }
        _ => Ok(branch),
    }
}

fn commit_failed(stop: Stop, consequence: &str) -> Stop {
    match stop {
        Stop::Failed(Failure { reason: Reason::RunnerError, error, .. }) => {
            let error = error
                .about(consequence)
                .hint("Then `spine retry` or `spine continue` commits the whole task's work.");
            Reason::CommitFailed.failure(error).into()
        }
        other => other,
    }
}
