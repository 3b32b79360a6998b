//! From what a person types to a job or a cycle.

use spine_core::{
    CycleId, Error, Result,
    job::JobId,
    kinds::{CycleQueued, JobQueued},
    text::one_line,
};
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
        let newest = machine.ledger.jobs(timeline, JobFilter::All)?.pop().map(|job| job.id);
        let Some(job) = newest else { return cycle.map(Subject::Cycle) };
        return match cycle {
            Ok(cycle) if !is_newer(machine, job, cycle)? => Ok(Subject::Cycle(cycle)),
            _ => Ok(Subject::Job(job)),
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

/// By their places on the timeline, since a clock can be wrong. A job's step counts as its job.
fn is_newer(machine: &Machine, job: JobId, cycle: CycleId) -> Result<bool> {
    let place = |id: CycleId| -> Result<_> {
        let queued = Query::cycle(id).kinds(&[JobQueued::KIND, CycleQueued::KIND]);
        Ok(machine.timeline.read(&queued)?.first().map(|event| event.seq))
    };
    let is_step = record(&machine.timeline, cycle).is_ok_and(|cycle| cycle.queued.links.job.is_some());
    Ok(is_step || place(job.as_cycle())? > place(cycle)?)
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
