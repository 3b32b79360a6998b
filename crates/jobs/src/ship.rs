//! Turns a batch of specs into jobs. If one is refused, none is queued.

use std::path::Path;

use spine_core::{
    Error, EventId, Fact, Request, Result,
    job::{Issue, JobId, JobOptions, JobStatus},
    kinds::{ChatWatches, Command, Destination, JobQueued},
    text::one_line,
};
use spine_cycles::jobs;
use spine_dispatch::{job_folder::Guard, start_dispatcher::wake_or_start, worker_for_job};
use spine_runner::Machine;
use spine_timeline::{Timeline, now};

use crate::{
    control,
    driver::Forge,
    find::{Subject, find},
    private, receipt,
    resolve::resolve,
    shipped_before::{Earlier, earlier_job, standing_job},
    spec::{FrontMatter, Spec},
};

const MAX_SPECS: usize = 1000;

pub struct Shipment<'a> {
    pub specs: Vec<Spec>,
    /// The options of `run`. Its prompt is not used.
    pub request: Request,
    pub options: JobOptions,
    pub by: &'a str,
    /// For one spec. With a key, a later shipment by the same requester and key starts nothing.
    pub key: Option<&'a str>,
    pub notify: Option<Destination>,
    /// The issue that the one spec came from. Its text is a stranger's, so it has no front matter.
    pub issue: Option<Issue>,
}

impl<'a> Shipment<'a> {
    /// One job, whose spec is the request's prompt.
    pub fn new(request: Request, options: JobOptions, by: &'a str) -> Self {
        Self {
            specs: vec![Spec { name: None, text: request.prompt.clone() }],
            request,
            options,
            by,
            key: None,
            notify: None,
            issue: None,
        }
    }
}

pub struct Shipped {
    pub id: JobId,
    /// False if its key, or the same file with the same options, had already started it.
    pub is_new: bool,
}

fn key_id(key: &str, by: &str) -> EventId {
    EventId::of_key(&[JobQueued::KIND, by, key])
}

/// The job that a key started, if it did.
pub fn shipped_by(timeline: &Timeline, key: &str, by: &str) -> Result<Option<JobId>> {
    Ok(timeline.event(key_id(key, by))?.and_then(|event| event.trace_id).map(JobId::from))
}

/// Returns the jobs in the order of their specs.
pub fn ship(machine: &Machine, forge: &dyn Forge, shipment: Shipment<'_>) -> Result<Vec<Shipped>> {
    let Shipment { specs, mut request, options, by, key, notify, issue } = shipment;
    if specs.len() > MAX_SPECS {
        return Err(
            Error::new(format!("a batch has at most {MAX_SPECS} specs")).hint("Ship them in several.")
        );
    }
    if let Some(id) = key.map(|key| shipped_by(&machine.timeline, key, by)).transpose()?.flatten() {
        return Ok(vec![Shipped { id, is_new: false }]);
    }
    let named = |spec: &Spec, error: Error| spec.name.iter().fold(error, |error, name| error.about(name));
    let read = |spec: &Spec| {
        if issue.is_some() {
            Ok(FrontMatter::default())
        } else {
            FrontMatter::of(&spec.text).map_err(|error| named(spec, error))
        }
    };
    let matter = specs.iter().map(read).collect::<Result<Vec<_>>>()?;
    let after = take_jobs(machine, &mut request.after)?;
    let known =
        if specs.iter().any(|spec| spec.name.is_some()) { jobs::all(&machine.timeline)? } else { Vec::new() };
    let needs = specs.iter().zip(&matter).map(|(spec, matter)| {
        matter
            .after
            .iter()
            .map(|name| dependency(machine, name, spec, &specs, &known).map_err(|error| named(spec, error)))
            .collect()
    });
    let needs: Vec<Vec<Dependency>> = needs.collect::<Result<_>>()?;
    let on = request.on.take().map(|on| worker_for_job(machine, &on, &request)).transpose()?;

    // Ids rise in the order in which the jobs are to start.
    let mut ids = Vec::from_iter(specs.iter().map(|_| JobId::from(machine.new_cycle_id().trace())));
    ids.sort();
    let (mut shipped, mut new) =
        (Vec::from_iter(specs.iter().map(|_| None::<Shipped>)), Vec::<(JobId, JobQueued)>::new());
    let mut resumed = Vec::new();
    for (index, id) in in_order(&specs, &needs)?.into_iter().zip(ids) {
        let (spec, matter) = (&specs[index], &matter[index]);
        let own_after = needs[index].iter().filter_map(|need| match need {
            Dependency::Spec(other) => shipped[*other].as_ref().map(|other| other.id),
            Dependency::Job(id) => Some(*id),
        });
        let (unguard, labels) = (
            [&request.unguard[..], &matter.unguard].concat(),
            [&request.labels[..], &matter.labels].concat(),
        );
        let mut queued = JobQueued {
            request: Request { prompt: spec.text.clone(), unguard, labels, ..request.clone() },
            options: options.clone(),
            own_checks: matter.checks.clone(),
            name: spec.name.clone(),
            after: after.iter().copied().chain(own_after).collect(),
            first: new.first().map(|(first, _)| *first),
            issue: issue.clone(),
            on: on.clone(),
            host: on.clone().unwrap_or_else(|| machine.name.clone()),
            requested_by: by.to_owned(),
            ..JobQueued::default()
        };
        match &on {
            Some(host) => drop(worker_for_job(machine, host, &queued.request)?),
            None => {
                queued =
                    resolve(machine, forge, id, queued, new.is_empty()).map_err(|error| named(spec, error))?.0
            }
        }
        let earlier = match earlier_job(machine, &known, &queued)? {
            Earlier::Stands(id) => Some(id),
            Earlier::Resumes(id) => {
                resumed.push(id);
                Some(id)
            }
            Earlier::CameToNothing(id) => {
                queued.retries = Some(id);
                None
            }
            Earlier::None => None,
        };
        shipped[index] = Some(Shipped { id: earlier.unwrap_or(id), is_new: earlier.is_none() });
        if earlier.is_none() {
            new.push((id, queued));
        }
    }
    // First, or what waits for one of them would find it failed.
    resumed.into_iter().try_for_each(|id| control::give(machine, id, Command::Resume, by))?;
    record(machine, new, key.map(|key| key_id(key, by)), notify)?;
    let mut shipped = Vec::from_iter(shipped.into_iter().flatten());
    // Another server may have won the key.
    if let (Some(key), [only]) = (key, &mut shipped[..])
        && let Some(winner) = shipped_by(&machine.timeline, key, by)?
    {
        *only = Shipped { id: winner, is_new: winner == only.id };
    }
    Ok(shipped)
}

/// Takes the jobs out of a list of ids, and leaves the cycles.
fn take_jobs(machine: &Machine, ids: &mut Vec<String>) -> Result<Vec<JobId>> {
    let mut jobs = Vec::new();
    for text in std::mem::take(ids) {
        match find(machine, &text).map_err(|error| error.about("--after"))? {
            Subject::Job(id) => jobs.push(id),
            Subject::Cycle(id) => ids.push(id.to_string()),
        }
    }
    Ok(jobs)
}

fn record(
    machine: &Machine,
    jobs: Vec<(JobId, JobQueued)>,
    key: Option<EventId>,
    notify: Option<Destination>,
) -> Result<()> {
    let (guard, at, mut facts) = (Guard::lock(machine)?, now(), Vec::new());
    for (id, mut queued) in jobs {
        if let (None, Some(agent)) = (&queued.on, &queued.request.agent) {
            machine.ledger.admit(&machine.timeline, agent, &queued.requested_by)?;
            private::set_aside(machine, id, &mut queued)?;
            guard.activate(id)?;
        }
        let fact = Fact::once(id.as_cycle(), "", at, &queued.into());
        facts.push(Fact { id: key.unwrap_or(fact.id), ..fact });
        facts.extend(
            notify
                .clone()
                .map(|to| ChatWatches { to, reply_to: None, heard: None }.into_fact(id.as_cycle(), at)),
        );
    }
    machine.timeline.append(facts)?;
    drop(guard);
    wake_or_start(machine)
}

enum Dependency {
    /// By its place in the batch.
    Spec(usize),
    Job(JobId),
}

/// What `name` means in a spec's `after`: a file beside it, another of the batch, a file that was shipped before, or a job.
fn dependency(
    machine: &Machine,
    name: &str,
    spec: &Spec,
    batch: &[Spec],
    known: &[(JobId, JobQueued)],
) -> Result<Dependency> {
    let beside = Path::new(spec.name.as_deref().unwrap_or_default()).with_file_name(name);
    let beside = beside.canonicalize().unwrap_or(beside);
    let is_beside = |file: &Option<String>| {
        file.as_deref().map(Path::new).is_some_and(|file| file == beside || file.with_extension("") == beside)
    };
    let ends_so = |other: &Spec| other.name.as_ref().is_some_and(|file| Path::new(file).ends_with(name));
    if let Some(place) =
        batch.iter().position(|other| is_beside(&other.name)).or_else(|| batch.iter().position(ends_so))
    {
        return Ok(Dependency::Spec(place));
    }
    if let Some(id) = standing_job(machine, known, |old| is_beside(&old.name))? {
        return Ok(Dependency::Job(id));
    }
    match find(machine, name) {
        Ok(Subject::Job(id)) if name.len() >= id.short().len() => Ok(Dependency::Job(id)),
        _ => Err(Error::new(format!(
            "`after` names `{}`, which is neither in this batch nor shipped before",
            one_line(name, 80)
        ))
        .hint("Add that file to --file, or correct its name.")),
    }
}

/// The batch's own order, with each spec moved behind those that it needs.
fn in_order(specs: &[Spec], needs: &[Vec<Dependency>]) -> Result<Vec<usize>> {
    let (mut order, mut placed) = (Vec::new(), vec![false; specs.len()]);
    while order.len() < specs.len() {
        let is_met = |need: &Dependency| !matches!(need, Dependency::Spec(other) if !placed[*other]);
        let Some(next) = (0..specs.len()).find(|index| !placed[*index] && needs[*index].iter().all(is_met))
        else {
            let left = specs
                .iter()
                .zip(&placed)
                .filter(|(_, placed)| !**placed)
                .filter_map(|(spec, _)| spec.name.as_deref());
            let left = Vec::from_iter(left.map(|name| name.rsplit('/').next().unwrap_or(name).to_owned()));
            return Err(Error::new(format!(
                "these specs wait for each other in a circle: {}",
                spine_core::text::some_of(&left)
            ))
            .hint("Take one out of another's `after`."));
        };
        placed[next] = true;
        order.push(next);
    }
    Ok(order)
}

/// A job that only lacks a plan, a review or a green head goes on. Any other is shipped afresh, with `changes` to its options.
pub fn retry(machine: &Machine, forge: &dyn Forge, id: JobId, changes: Request, by: &str) -> Result<JobId> {
    let (old, stands) = (private::whole_job(machine, id)?, receipt(machine, id)?);
    if changes == Request::default() && control::can_resume(&old, &stands) {
        crate::head::forget_results(machine);
        control::give(machine, id, Command::Resume, by)?;
        return wake_or_start(machine).map(|()| id);
    }
    if !stands.status.has_stopped() || stands.status == JobStatus::Ready {
        return Err(Error::new(format!("job {} is still {}", id.short(), stands.status))
            .hint("Cancel or discard it first."));
    }
    let mut queued = old.queued;
    if changes.agent.is_some() && changes.agent != queued.request.agent {
        (queued.request.model, queued.request.effort, queued.request.params) = (None, None, Vec::new());
    }
    let prompt = queued.request.prompt.clone();
    let (new, mut request) = (
        JobId::from(machine.new_cycle_id().trace()),
        Request { prompt, ..changes }.inheriting(queued.request),
    );
    let mut after = take_jobs(machine, &mut request.after)?;
    for earlier in &queued.after {
        after.push(jobs::latest_try(&machine.timeline, &machine.ledger, *earlier)?);
    }
    let on = request.on.take().or(queued.on).map(|on| worker_for_job(machine, &on, &request)).transpose()?;
    let (host, requested_by) = (on.clone().unwrap_or_else(|| machine.name.clone()), by.to_owned());
    let mut queued = JobQueued {
        request,
        after,
        on,
        host,
        requested_by,
        retries: Some(id),
        repository: None,
        first: None,
        parent: None,
        adopts: Vec::new(),
        ..queued
    };
    if queued.on.is_none() {
        queued = resolve(machine, forge, new, queued, true)?.0;
    }
    record(machine, vec![(new, queued)], None, None).map(|()| new)
}
