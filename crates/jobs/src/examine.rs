//! Looks at the whole change that a builder left, for what its checks cannot show.

use spine_core::{
    Result,
    changes::Changes,
    job_fold::Job,
    kinds::JobExamined,
    text::{grouped, some_of},
};
use spine_workspace::{instructions, merge::with_markers, worktree::changes_between};

use crate::{
    attempts::{Outcomes, Work},
    prompts::MAX_DIFF_BYTES,
};

pub fn examine(job: &Job, outcomes: &Outcomes, work: &Work<'_>) -> Result<JobExamined> {
    let (repository, base, cycle) = (job.repository(), &work.outcome.base, work.step.cycle);
    let Some(commit) = &work.outcome.commit else {
        return Ok(JobExamined { cycle, changes: Changes::default(), conflicts: Vec::new(), concern: None });
    };
    let changed = changes_between(repository, base, commit)?;
    let own_steps = job
        .steps
        .iter()
        .filter(|step| step.attempt == work.step.attempt && outcomes.contains_key(&step.cycle));
    let (mut conflicts, mut untouched) = (Vec::new(), Vec::new());
    for merged in own_steps
        .filter_map(|step| step.feedback.as_ref()?.merged_in.as_ref())
        .filter(|merged| !merged.conflicts.is_empty())
    {
        conflicts.extend(with_markers(repository, commit, &merged.conflicts)?);
        // A deleted or binary file has no markers, so leaving it alone drops one side in silence.
        let edited = changes_between(repository, &merged.commit, commit)?.changes.files;
        untouched.extend(
            merged.conflicts.iter().filter(|path| !edited.iter().any(|file| file.path == **path)).cloned(),
        );
    }
    conflicts.sort();
    conflicts.dedup();
    let instructions = instructions::changed(repository, base, commit)?;
    let concern = if !instructions.is_empty() {
        Some(format!("it changes what later agents and reviewers are told: {}", some_of(&instructions)))
    } else if !untouched.is_empty() {
        Some(format!("git could not merge {}, and the agent left that as it was", some_of(&untouched)))
    } else if changed.patch.len() > MAX_DIFF_BYTES && job.queued.options.review_with.is_some() {
        Some(format!(
            "its diff is over {} bytes, which is more than a reviewer is given",
            grouped(MAX_DIFF_BYTES as u64)
        ))
    } else {
        None
    };
    Ok(JobExamined {
        cycle,
        changes: Changes { files: changed.changes.files, ..Changes::default() },
        conflicts,
        concern,
    })
}
