//! What became of an earlier job, so that a batch can be shipped again after a failure.

use spine_core::{
    Result,
    job::{JobId, JobStatus},
    job_fold::Job,
    kinds::JobQueued,
};
use spine_cycles::jobs;
use spine_runner::Machine;
use spine_workspace::{
    branch::undone,
    merge::{has_message, is_ancestor},
    worktree::commit_of,
};

use crate::{control, private, receipt};

#[derive(Clone, Copy)]
pub enum Earlier {
    Stands(JobId),
    /// It lacks only a plan or a review.
    Resumes(JobId),
    CameToNothing(JobId),
    None,
}

/// The newest job that fits, unless that came to nothing and a job that it retries has gone on since.
pub fn standing_job(
    machine: &Machine,
    known: &[(JobId, JobQueued)],
    fits: impl Fn(&JobQueued) -> bool,
) -> Result<Option<JobId>> {
    let Some(&(newest, _)) = known.iter().rfind(|(_, old)| fits(old)) else { return Ok(None) };
    let mut wanted = Some(newest);
    for (id, old) in known.iter().rev() {
        if wanted == Some(*id) {
            let job = jobs::job(&machine.timeline, *id)?;
            if !job.status().came_to_nothing() && (*id == newest || !was_undone(machine, &job)?) {
                return Ok(Some(*id));
            }
            wanted = old.retries;
        }
    }
    Ok(Some(newest))
}

/// The job that the same file already has in the same folder.
pub fn earlier_job(machine: &Machine, known: &[(JobId, JobQueued)], new: &JobQueued) -> Result<Earlier> {
    let is_same_file =
        |old: &JobQueued| new.name.is_some() && old.name == new.name && old.request.cwd == new.request.cwd;
    let Some(id) = standing_job(machine, known, is_same_file)? else { return Ok(Earlier::None) };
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

/// Whether a reset or a revert has taken its merge off the branch. A rebase has not.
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
    if undone(repository, &merged.head, &merged.commit, &head)?.is_empty() {
        return Ok(false);
    }
    let mentions = |words: String| has_message(repository, &merged.head, &head, &words);
    // Later work may have put a file back on purpose, so the history must say so too.
    match is_ancestor(repository, &merged.commit, &head)? {
        true => mentions(format!("This reverts commit {}", merged.commit)),
        false => Ok(!mentions(format!("Spine-Job: {}", job.id))?),
    }
}
