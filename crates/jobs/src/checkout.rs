//! Moves a branch, and makes the folder that has it checked out follow, even across a crash.

use std::{fs, path::PathBuf};

use serde::{Deserialize, Serialize};
use spine_core::{Error, Result, kinds::JobMerging, text::some_of};
use spine_dispatch::job_folder;
use spine_workspace::{
    branch::{self, NotFollowed},
    merge::is_ancestor,
};

use crate::driver::Driver;

/// On disk from just before a branch moves until its checkout has followed.
#[derive(Serialize, Deserialize)]
struct Following {
    folder: PathBuf,
    from: String,
    to: String,
}

impl Driver<'_> {
    /// If the head has moved meanwhile, this does nothing, and the job is checked again.
    pub fn move_branch(&self, intent: &JobMerging, checkout: Option<PathBuf>) -> Result<()> {
        let (repository, JobMerging { into, head, commit, .. }) = (self.job.repository(), intent);
        let Some(folder) = checkout else {
            return branch::move_branch(repository, into, head, commit).map(drop);
        };
        if self.head()? != *head {
            return Ok(());
        }
        branch::check_can_follow(&folder, head, commit)?;
        let file = self.branch_file("checkout");
        let following = Following { folder, from: head.clone(), to: commit.clone() };
        job_folder::write_private(&file, &following, true)?;
        if branch::move_branch(repository, into, head, commit)?
            && let Err(NotFollowed { error, wrote_files }) = branch::follow(&following.folder, head, commit)
        {
            if !wrote_files {
                // The user has saved a file in this instant.
                branch::move_branch(repository, into, commit, head)?;
                fs::remove_file(file).ok();
                return Err(error);
            }
            // Neither commit is checked out, so there is nothing to go back to.
            self.note_not_followed(&following, error, true)?;
        }
        fs::remove_file(file).ok();
        Ok(())
    }

    /// For the holder of the queue's lock, in case the last holder died between the branch and its checkout.
    pub fn finish_checkout(&self) -> Result<()> {
        let file = self.branch_file("checkout");
        let Some(following) = job_folder::read(&file) else { return Ok(()) };
        if let Err(NotFollowed { error, wrote_files }) = self.follow_late(&following) {
            self.note_not_followed(&following, error, wrote_files)?;
        }
        fs::remove_file(file).ok();
        Ok(())
    }

    pub fn is_yet_to_follow(&self, commit: &str) -> bool {
        job_folder::read::<Following>(&self.branch_file("checkout"))
            .is_some_and(|following| following.to == commit)
    }

    /// Where it is said why the checkout did not follow to `commit`. The job that finds that out may not be the one that made it.
    pub fn not_followed_file(&self, commit: &str) -> PathBuf {
        self.branch_file(&format!("not-followed-{commit}"))
    }

    fn note_not_followed(
        &self,
        Following { from, to, .. }: &Following,
        error: Error,
        wrote_files: bool,
    ) -> Result<()> {
        let repair = if wrote_files {
            format!(
                "It has only some of the new files. Mend that, and run `git diff --name-only --no-renames -z {from:.7} {to:.7} | \
                 git --literal-pathspecs restore -s HEAD -SW --pathspec-from-file=- --pathspec-file-nul` there."
            )
        } else if self.head()? == *to {
            format!(
                "Until `git read-tree -m -u {from:.7} {to:.7}` succeeds there, git shows the merge as undone."
            )
        } else {
            format!("`git cherry-pick {to:.7}` brings it back.")
        };
        job_folder::write_private(&self.not_followed_file(to), &error.hint(repair).sentences(), true)
    }

    fn follow_late(&self, Following { folder, from, to }: &Following) -> Result<(), NotFollowed> {
        let (repository, head) = (self.job.repository(), self.head()?);
        if head == *to {
            let is_checked_out =
                branch::checkout_of(repository, self.job.queued.branch())?.as_ref() == Some(folder);
            return if is_checked_out { branch::follow(folder, from, to) } else { Ok(()) };
        }
        if !is_ancestor(repository, to, &head)? {
            return Ok(());
        }
        match branch::undone(repository, from, to, &head)? {
            undone if undone.is_empty() => Ok(()),
            undone => Err(Error::new(format!(
                "a commit that was made there meanwhile undoes the change to {}",
                some_of(&undone)
            ))
            .into()),
        }
    }
}
