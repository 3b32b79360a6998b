//! From what a person types to a job or a cycle.

use spine_core::{CycleId, Error, Result, job::JobId, kinds::JobQueued, text::one_line};
use spine_cycles::{is_dispatched, jobs, record};
use spine_runner::Machine;
use spine_timeline::{Query, derived::JobFilter};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Job(JobId),
    Cycle(CycleId),
}

/// `last` is a job if that is newer than every cycle but its own steps.
pub fn find(machine: &Machine, text: &str) -> Result<Subject> {
    let (timeline, wanted) = (&machine.timeline, text.trim().to_uppercase());
    if let Ok(id) = wanted.parse()
        && jobs::exists(timeline, id)?
    {
        return Ok(Subject::Job(id));
    }
    let cycle = spine_cycles::find(timeline, &machine.ledger, text);
    if wanted == "LAST" {
        let newest = timeline.read(&Query::default().kinds(&[JobQueued::KIND]).newest(1))?.pop();
        let is_newer = |at| match &cycle {
            Ok(cycle) => record(timeline, *cycle)
                .is_ok_and(|last| last.queued.links.job.is_some() || last.queued_at < at),
            Err(_) => true,
        };
        return match newest.filter(|job| is_newer(job.at)).and_then(|job| job.trace_id) {
            Some(trace) => Ok(Subject::Job(trace.into())),
            None => cycle.map(Subject::Cycle),
        };
    }
    if wanted.is_empty() || wanted.parse::<CycleId>().is_ok() {
        return cycle.map(Subject::Cycle);
    }
    let fits = |id: &JobId| id.to_string().starts_with(&wanted) || id.to_string().ends_with(&wanted);
    match (
        &Vec::from_iter(
            machine.ledger.jobs(timeline, JobFilter::All)?.into_iter().map(|job| job.id).filter(fits),
        )[..],
        cycle,
    ) {
        ([], cycle) => cycle.map(Subject::Cycle),
        ([job], Err(_)) => Ok(Subject::Job(*job)),
        ([job, ..], _) => Err(Error::new(format!("`{}` fits several ids", one_line(text, 40)))
            .hint(format!("Give more of it, such as {}.", job.short()))),
    }
}

/// The job that a cycle is a step of, or that has taken its work over.
pub fn job_of(machine: &Machine, cycle: CycleId) -> Result<Option<JobId>> {
    let adopter = JobId::adopting(cycle);
    if jobs::exists(&machine.timeline, adopter)? {
        return Ok(Some(adopter));
    }
    Ok(if is_dispatched(&machine.timeline, cycle)? {
        record(&machine.timeline, cycle)?.queued.links.job
    } else {
        None
    })
}
