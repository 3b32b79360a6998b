//! Jobs as folds over their stored events.

use spine_core::{
    Error, Payload, Result,
    job::{JobId, JobStatus},
    job_fold::Job,
    kinds::JobQueued,
};
use spine_ledger::Ledger;
use spine_timeline::{Query, Timeline, derived::JobFilter};

pub fn exists(timeline: &Timeline, id: JobId) -> Result<bool> {
    crate::record::has_event(timeline, id.as_cycle(), JobQueued::KIND)
}

pub fn job(timeline: &Timeline, id: JobId) -> Result<Job> {
    Job::of(&timeline.read_full(&Query::cycle(id.as_cycle()))?).ok_or_else(|| {
        Error::new(format!("there is no job {id} that this version can read"))
            .hint("`spine jobs` lists them.")
    })
}

/// As it was asked for, before a worker filled it in or a merge named another branch.
pub fn as_queued(timeline: &Timeline, id: JobId) -> Result<Option<JobQueued>> {
    let events = timeline.read_full(&Query::cycle(id.as_cycle()).kinds(&[JobQueued::KIND]))?;
    Ok(Job::of(&events).map(|job| job.queued))
}

/// Every job as it was asked for, oldest first. A long spec is only a preview here.
pub fn all(timeline: &Timeline) -> Result<Vec<(JobId, JobQueued)>> {
    let events = timeline.read(&Query::default().kinds(&[JobQueued::KIND]))?;
    let queued = events.iter().filter_map(|event| match event.payload()? {
        Payload::JobQueued(queued) => Some((event.trace_id?.into(), queued)),
        _ => None,
    });
    Ok(queued.collect())
}

/// The job that now stands for this one: itself while it is at work, and otherwise its last retry.
pub fn latest_try(timeline: &Timeline, ledger: &Ledger, mut id: JobId) -> Result<JobId> {
    // An imported timeline could have a loop.
    let mut seen = vec![id];
    loop {
        let (job, retries) = (job(timeline, id)?, ledger.jobs(timeline, JobFilter::RetriesOf(id))?);
        let alive = retries.iter().rfind(|retry| !retry.stopped().is_some_and(JobStatus::came_to_nothing));
        let next = match job.state() {
            Some((_, state)) if state.status.came_to_nothing() => alive.or(retries.last()),
            // A merge that was undone is shipped again.
            Some((at, state)) if state.status == JobStatus::Merged => {
                alive.filter(|retry| retry.id.time() >= at)
            }
            _ => None,
        };
        let Some(next) = next.filter(|retry| !seen.contains(&retry.id)) else { return Ok(id) };
        id = next.id;
        seen.push(id);
    }
}
