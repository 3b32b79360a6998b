//! Looks at the whole change that a builder left, for what its checks cannot show.

use spine_core::{
    Result,
    changes::{Changes, FileChange, FileStatus},
    job_fold::Job,
    kinds::JobExamined,
    text::{grouped, some_of},
};
use spine_workspace::{instructions, merge::with_markers, worktree::changes_between};

use crate::{
    attempts::{Outcomes, Work},
    prompts::MAX_DIFF_BYTES,
};

/// Pictures, fonts and sounds, which are binary by nature and do not run.
const MEDIA: &[&str] = &[
    "avif", "gif", "ico", "jpeg", "jpg", "mp3", "mp4", "ogg", "otf", "png", "ttf", "wav", "webm", "webp",
    "woff", "woff2",
];

/// One NUL byte makes a script binary to git, and it still runs.
fn is_left_out_of_diff(file: &FileChange) -> bool {
    let is_media =
        file.path.rsplit_once('.').is_some_and(|(_, ending)| MEDIA.contains(&&*ending.to_lowercase()));
    file.added.is_none() && file.status != FileStatus::Deleted && !is_media
}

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
    let is_reviewed = job.queued.options.review_with.is_some();
    let unseen = Vec::from_iter(
        changed.changes.files.iter().filter(|file| is_left_out_of_diff(file)).map(|file| file.path.clone()),
    );
    let concern = if !instructions.is_empty() {
        Some(format!("it changes what later agents and reviewers are told: {}", some_of(&instructions)))
    } else if !untouched.is_empty() {
        Some(format!("git could not merge {}, and the agent left that as it was", some_of(&untouched)))
    } else if changed.patch.len() > MAX_DIFF_BYTES && is_reviewed {
        Some(format!(
            "its diff is over {} bytes, which is more than a reviewer is given",
            grouped(MAX_DIFF_BYTES as u64)
        ))
    } else if !unseen.is_empty() && is_reviewed {
        Some(format!("git takes {} for binary, so the reviewer's diff leaves that out", some_of(&unseen)))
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
