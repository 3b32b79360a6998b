//! Jobs as folds over their stored events.

use spine_core::{Error, Payload, Result, job::JobId, job_fold::Job, kinds::JobQueued};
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

/// Every job as it was asked for, oldest first. A long spec is only a preview here.
pub fn all(timeline: &Timeline) -> Result<Vec<(JobId, JobQueued)>> {
    let events = timeline.read(&Query::default().kinds(&[JobQueued::KIND]))?;
    let queued = events.iter().filter_map(|event| match event.payload()? {
        Payload::JobQueued(queued) => Some((event.trace_id?.into(), queued)),
        _ => None,
    });
    Ok(queued.collect())
}

/// The job that now stands for this one: itself, or its last retry.
pub fn latest_try(timeline: &Timeline, ledger: &Ledger, id: JobId) -> Result<JobId> {
    let mut tries = vec![id];
    // An imported timeline could have a loop.
    while let Some(retry) = ledger
        .jobs(timeline, JobFilter::RetriesOf(tries[tries.len() - 1]))?
        .first()
        .filter(|retry| !tries.contains(&retry.id))
    {
        tries.push(retry.id);
    }
    Ok(tries[tries.len() - 1])
}
