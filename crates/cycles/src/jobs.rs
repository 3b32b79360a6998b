//! Jobs as folds over their stored events.

use std::collections::HashSet;

use spine_core::{
    Error, Payload, Result,
    job::JobId,
    job_fold::Job,
    kinds::{JobQueued, JobState},
};
use spine_timeline::{Query, Timeline};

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

/// The jobs that are neither discarded, nor merged with nothing left to say, nor retried. Oldest first.
pub fn open(timeline: &Timeline) -> Result<Vec<JobId>> {
    let mut settled = HashSet::new();
    for event in timeline.read(&Query::default().kinds(&[JobState::KIND]))? {
        if matches!(event.payload(), Some(Payload::JobState(state)) if state.status.is_closed() && state.error.is_none())
        {
            settled.extend(event.trace_id.map(JobId::from));
        }
    }
    let all = all(timeline)?;
    settled.extend(all.iter().filter_map(|(_, queued)| queued.retries));
    Ok(all.into_iter().map(|(id, _)| id).filter(|id| !settled.contains(id)).collect())
}

/// The job that now stands for this one: itself, or its last retry.
pub fn latest_try(all: &[(JobId, JobQueued)], id: JobId) -> JobId {
    all.iter()
        .fold(id, |latest, (other, queued)| if queued.retries == Some(latest) { *other } else { latest })
}
