//! The worktrees that cycles work in. None is removed while it holds work that is not merged.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::Serialize;
use spine_core::{Context, CycleId, Error, Result, spec::Worktree};

use crate::{
    Host,
    locks::{Lock, Mode},
    run_folder::RunFolder,
    workspace::{Git, Repository},
};

#[derive(Debug, Serialize)]
pub struct WorktreeState {
    pub cycle: CycleId,
    #[serde(flatten)]
    pub worktree: Worktree,
    /// Why it must stay. `None` if everything in it is merged.
    pub kept_because: Option<String>,
    pub removed: bool,
}

impl Host {
    /// Where a cycle asked to run in `cwd` gets its worktree, and the folder in it that stands for `cwd`.
    pub(crate) fn plan_worktree(
        &self,
        id: CycleId,
        cwd: &Path,
        project: Option<&Path>,
    ) -> Result<(Worktree, PathBuf)> {
        let repository = Repository::required(cwd, "--worktree")?;
        let base = repository.head.ok_or_else(|| {
            Error::new("--worktree needs a commit to branch from").hint("Make a first commit.")
        })?;
        let path = self.home.worktrees().join(id.to_string());
        let inside: PathBuf =
            path.join(cwd.strip_prefix(&repository.top).unwrap_or(Path::new(""))).components().collect();
        // Another cycle's worktree may be gone by the time this one is merged.
        let lasting = project
            .filter(|_| repository.top.starts_with(self.home.worktrees()))
            .map_or(repository.top, Path::to_owned);
        Ok((Worktree { repository: lasting, path, branch: format!("spine/{}", id.short()), base }, inside))
    }

    /// Creates the worktree, or brings back one that was removed.
    pub(crate) fn ensure_worktree(&self, worktree: &Worktree, cwd: &Path) -> Result<()> {
        let _lock = self.worktree_lock()?;
        if !worktree.path.exists() {
            let (git, path) = (Git::in_folder(&worktree.repository), worktree.path.to_string_lossy());
            let exists =
                git.succeeds(&["show-ref", "-q", "--verify", &format!("refs/heads/{}", worktree.branch)])?;
            let place = if exists {
                vec![&*path, &worktree.branch]
            } else {
                vec!["-b", &worktree.branch, &path, &worktree.base]
            };
            git.text(&[&["worktree", "add", "-q", "--force"][..], &place].concat())?;
        }
        fs::create_dir_all(cwd).context(format_args!("cannot create {}", cwd.display()))
    }

    /// Git's own bookkeeping of worktrees is not safe beside itself.
    fn worktree_lock(&self) -> Result<Lock> {
        Lock::wait(&self.home, "worktrees", Mode::Exclusive)
    }

    fn kept_because(&self, worktree: &Worktree, asking: Option<CycleId>) -> Result<Option<&'static str>> {
        let mut others = RunFolder::all(&self.home).into_iter().filter(|id| Some(*id) != asking);
        if others.any(|id| match self.record(id) {
            Ok(record) => record.queued.spec.settings.cwd.starts_with(&worktree.path),
            Err(error) => error.outage,
        }) {
            return Ok(Some("a cycle is using it"));
        }
        let (own, main) = (Git::in_folder(&worktree.path), Git::in_folder(&worktree.repository));
        if !own.text(&["status", "--porcelain", "--untracked-files=all"])?.is_empty() {
            return Ok(Some("it has uncommitted changes"));
        }
        for tip in [own.text(&["rev-parse", "HEAD"])?, worktree.branch.clone()] {
            if !main.succeeds(&["merge-base", "--is-ancestor", &tip, "HEAD"])? {
                return Ok(Some("its branch is not merged"));
            }
        }
        Ok(None)
    }

    /// Removes a worktree and its branch, or says why they stay.
    pub(crate) fn release_worktree(
        &self,
        worktree: &Worktree,
        asking: Option<CycleId>,
    ) -> Result<Option<&'static str>> {
        let _lock = self.worktree_lock()?;
        let kept = self.kept_because(worktree, asking)?;
        if kept.is_none() {
            // Neither is forced, so git checks again.
            let git = Git::in_folder(&worktree.repository);
            git.text(&["worktree", "remove", &worktree.path.to_string_lossy()])?;
            git.text(&["branch", "-q", "-d", &worktree.branch])?;
        }
        Ok(kept)
    }

    /// Every worktree, oldest first. With `prune`, those that hold nothing unmerged are removed.
    pub fn worktrees(&self, prune: bool) -> Result<Vec<WorktreeState>> {
        let entries = fs::read_dir(self.home.worktrees()).into_iter().flatten().flatten();
        let mut ids: Vec<CycleId> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        ids.sort();
        let state = |cycle: CycleId| {
            let worktree = self.record(cycle).ok()?.queued.spec.worktree?;
            let kept = if prune {
                self.release_worktree(&worktree, None)
            } else {
                self.kept_because(&worktree, None)
            };
            let kept_because = kept.map_or_else(|error| Some(error.message), |kept| kept.map(str::to_owned));
            Some(WorktreeState { cycle, worktree, removed: prune && kept_because.is_none(), kept_because })
        };
        Ok(ids.into_iter().filter_map(state).collect())
    }
}
