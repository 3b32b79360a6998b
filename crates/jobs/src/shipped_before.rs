//! What became of an earlier job, so that a batch can be shipped again after a failure.

use spine_core::{
    Result,
    job::{JobId, JobStatus},
    job_fold::Job,
    kinds::JobQueued,
};
use spine_cycles::jobs;
use spine_runner::Machine;
use spine_workspace::{branch::undone, merge::is_ancestor, worktree::commit_of};

use crate::{control, private, receipt};

#[derive(Clone, Copy)]
pub enum Earlier {
    Stands(JobId),
    /// It lacks only a plan or a review.
    Resumes(JobId),
    CameToNothing(JobId),
    None,
}

/// The job that the same file already has in the same folder.
pub fn earlier_job(machine: &Machine, known: &[(JobId, JobQueued)], new: &JobQueued) -> Result<Earlier> {
    let is_same_file =
        |old: &JobQueued| new.name.is_some() && old.name == new.name && old.request.cwd == new.request.cwd;
    let Some(&(id, _)) = known.iter().rfind(|(_, old)| is_same_file(old)) else { return Ok(Earlier::None) };
    let Some(old) = jobs::as_queued(&machine.timeline, id)? else { return Ok(Earlier::None) };
    let request = private::read(machine, id).map_or(old.request, |private| private.request);
    let (job, is_same) =
        (jobs::job(&machine.timeline, id)?, request == new.request && old.options == new.options);
    Ok(match job.status() {
        JobStatus::Failed if is_same && control::can_resume(&job, &receipt::of(machine, &job)?) => {
            Earlier::Resumes(id)
        }
        status if status.came_to_nothing() || was_undone(machine, &job)? => Earlier::CameToNothing(id),
        _ if is_same => Earlier::Stands(id),
        _ => Earlier::None,
    })
}

/// Whether a reset or a revert has taken its merge off the branch. A rebase has not, since the files keep the change.
pub fn was_undone(machine: &Machine, job: &Job) -> Result<bool> {
    let merged = job.state().and_then(|(_, state)| {
        job.intents.iter().rfind(|intent| Some(&intent.commit) == state.commit.as_ref())
    });
    let (repository, is_local) =
        (job.repository(), control::is_here(machine, job) && !job.queued.opens_pull_request());
    let Some(merged) =
        merged.filter(|_| is_local && job.status() == JobStatus::Merged && repository.exists())
    else {
        return Ok(false);
    };
    let Some(head) = commit_of(repository, &job.queued.head_ref())?.filter(|head| *head != merged.commit)
    else {
        return Ok(false);
    };
    if commit_of(repository, &merged.commit)?.is_none() {
        return Ok(false);
    }
    let undone_in =
        |later: &str| undone(repository, &merged.head, &merged.commit, later).map(|files| files.len());
    let lost = undone_in(&head)?;
    Ok(lost > 0 && (lost == undone_in(&merged.head)? || !is_ancestor(repository, &merged.commit, &head)?))
}
