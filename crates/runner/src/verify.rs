//! The verify phase. A verdict belongs to one git tree, so the checks also run on the commit where that differs from the folder.

use spine_core::{Result, text::some_of};
use spine_process::sandbox::Overlay;
use spine_verify::Checker;
use spine_workspace::{Rewrite, Workspace, is_lock_file};

use crate::{failed::Failed, run::Run, stop::Stop};

/// One for the commit, one after a formatter, and one in case the user saved a file meanwhile.
const MAX_RUNS_ON_COMMIT: usize = 3;

type Verdict = Result<Result<(), Failed>, Stop>;

impl Run<'_> {
    pub(crate) fn verify(&mut self, checker: &Checker<'_>, workspace: &mut Workspace) -> Verdict {
        let has_setup = self.spec.project_settings.as_ref().is_some_and(|project| !project.setup.is_empty());
        let patched = if has_setup && self.spec.worktree.is_some() {
            self.patched_files(workspace)?
        } else {
            Vec::new()
        };
        if !patched.is_empty() {
            self.recorder
                .warn(format!("it rewrote installed files, so set-up ran afresh: {}", some_of(&patched)));
        }
        let set_up = self.set_up(checker, false, !patched.is_empty());
        if !matches!(set_up, Ok(Ok(false))) {
            // A lock file that it brought up to date is part of the work.
            workspace.overlook_setup();
            let listed = self.list_changes(workspace, true);
            if let Err(failed) = set_up.and_then(|set_up| listed.map(|()| set_up))? {
                return Ok(Err(failed));
            }
        }
        if self.spec.checks.is_empty() {
            return Ok(Ok(()));
        }
        // Asked first, since what the checks themselves add to the folder is no difference.
        let is_commit = self.spec.commits()
            && self.git(|| Ok(workspace.differences(&workspace.plan_commit()?)?.is_empty()))?;
        if let Err(failed) = self.checks(checker, workspace.tree(), None)? {
            return Ok(Err(failed));
        }
        workspace.remove_placeholders();
        let rewrites = self.git(|| workspace.rewritten())?;
        if self.spec.commits() && !(is_commit && rewrites.iter().all(is_harmless)) {
            return self.verify_commit(checker, workspace, rewrites);
        }
        self.doubt_rewrites(rewrites.iter().filter(|rewrite| rewrite.is_tracked));
        Ok(Ok(()))
    }

    fn checks(&mut self, checker: &Checker<'_>, tree: Option<String>, overlay: Option<&Overlay>) -> Verdict {
        let commands =
            self.spec.checks.iter().map(|command| checker.check(command, overlay)).collect::<Result<_>>()?;
        self.commands(commands, false, tree).map(|failed| Failed::if_any(failed, false))
    }

    /// `rewrites` are the files that changed while the checks passed in the folder.
    fn verify_commit(
        &mut self,
        checker: &Checker<'_>,
        workspace: &mut Workspace,
        rewrites: Vec<Rewrite>,
    ) -> Verdict {
        // In the user's own folder, a rewrite may be theirs. One through an overlay is surely a check's.
        if self.spec.worktree.is_some() {
            self.adopt(workspace, &rewrites)?;
        }
        for _ in 0..MAX_RUNS_ON_COMMIT {
            let (planned, differences) = self.git(|| {
                let planned = workspace.plan_commit()?;
                workspace.differences(&planned).map(|differences| (planned, differences))
            })?;
            let overlay = match self.git(|| Ok(checker.overlay(workspace, &planned.view())))? {
                Ok(overlay) => overlay,
                Err(why) => {
                    self.adopt(workspace, &rewrites)?;
                    let names = if differences.is_empty() { names(rewrites.iter()) } else { differences };
                    self.doubt(format!("the commit differs in {} from what was checked, and cannot be checked itself here: {why}", some_of(&names)));
                    return Ok(Ok(()));
                }
            };
            if let Err(failed) = self.checks(checker, Some(planned.tree.clone()), Some(&overlay))? {
                return Ok(Err(Failed { not_in_commit: differences, ..failed }));
            }
            let (by_checks, by_user) =
                self.git(|| Ok((workspace.rewritten_in(&overlay, &planned)?, workspace.rewritten()?)))?;
            if self.doubt_rewrites(by_checks.iter())
                || (by_checks.iter().all(is_harmless) && by_user.is_empty())
            {
                return Ok(Ok(()));
            }
            self.adopt(workspace, &by_checks)?;
        }
        self.doubt(format!(
            "files changed during each of {} runs of the checks, so the commit was never checked as it is",
            MAX_RUNS_ON_COMMIT + 1
        ));
        Ok(Ok(()))
    }

    fn adopt(&mut self, workspace: &mut Workspace, rewrites: &[Rewrite]) -> Result<(), Stop> {
        if !rewrites.iter().any(|rewrite| rewrite.is_agents) {
            return Ok(());
        }
        self.git(|| workspace.adopt(rewrites))?;
        self.list_changes(workspace, false)
    }

    /// Checks that rewrite a file other than the agent's have passed on a tree that nobody keeps. Says whether they did.
    fn doubt_rewrites<'r>(&mut self, rewrites: impl Iterator<Item = &'r Rewrite>) -> bool {
        let others = names(rewrites.filter(|rewrite| !rewrite.is_agents && !is_harmless(rewrite)));
        if !others.is_empty() {
            self.doubt(format!(
                "{} changed while the checks ran, so they did not pass on the work as it is",
                some_of(&others)
            ));
        }
        !others.is_empty()
    }

    pub(crate) fn doubt(&mut self, why: String) {
        self.recorder.in_doubt = true;
        self.recorder.warn(format!("not verified: {why}"));
    }
}

fn is_harmless(rewrite: &Rewrite) -> bool {
    !rewrite.is_agents && is_lock_file(&rewrite.name)
}

fn names<'r>(rewrites: impl Iterator<Item = &'r Rewrite>) -> Vec<String> {
    rewrites.map(|rewrite| rewrite.name.clone()).collect()
}
