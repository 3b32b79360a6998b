//! Sends a task to a worker.

use std::path::Path;

use spine_core::{
    Approvals, CycleId, CycleSpec, DriverKind, Error, Fact, Links, Request, Result, Sandbox,
    fold::Record,
    kinds::{CycleQueued, Destination, Level, check_name},
    offer::Offer,
    spec::Worktree,
    target::{Feature, Target},
    text::nearest,
};
use spine_cycles::workers::{self, WorkerStatus};
use spine_runner::Machine;
use spine_timeline::{REDACTED, Timeline, now};

use crate::{dependencies, record::opening_facts, task::Task, validate::validate};

/// Only the worker knows its agents and folders, so the task is the request, with a forecast of its spec.
pub(crate) fn resolve_for_worker(
    machine: &Machine,
    on: String,
    id: CycleId,
    mut request: Request,
    links: Links,
    by: &str,
) -> Result<Task> {
    check_can_send(machine, &on, &request)?;
    dependencies::resolve(machine, &mut request, None)?;
    let worker = willing_worker(&machine.timeline, &on, &request)?;
    let spec = forecast(id, &worker.beat.offer, request.clone())?;
    // Only the worker knows whether its project commits.
    validate(&spec, true)?;
    (request.agent, request.prompt) = (Some(spec.agent.clone()), String::new());
    let target = Target::new(&on, &request.demands().features).to_string();
    let links = Links { on: Some(target), request: Some(Box::new(request)), ..links };
    let queued = CycleQueued { spec, links, host: on, requested_by: by.to_owned() };
    Ok(Task { id, queued, deliveries: Vec::new(), workers_are_silent: worker.silent })
}

/// The one worker that is to run a job.
pub fn worker_for_job(machine: &Machine, on: &str, request: &Request) -> Result<String> {
    check_can_send(machine, on, request)?;
    let WorkerStatus { beat, .. } = willing_worker(&machine.timeline, on, request)?;
    if !beat.offer.has(Feature::Jobs.as_str()) {
        return Err(Error::new(format!("{} cannot run jobs", beat.host))
            .hint("Its Spine is older, or the database needs `spine db upgrade`."));
    }
    Ok(beat.host)
}

fn check_can_send(machine: &Machine, on: &str, request: &Request) -> Result<()> {
    check_name(on)?;
    if machine.has_role() {
        return Err(Error::new(format!("a worker's role cannot send cycles, to {on} or anywhere else"))
            .hint("Send it from a machine that has the owner's URL, or through `spine serve`."));
    }
    let params = request.params.iter().map(|param| param.value.to_string());
    let loses_a_secret = |text: String| {
        machine.timeline.redactor().text(&text).matches(REDACTED).count() > text.matches(REDACTED).count()
    };
    if [&request.prompt]
        .into_iter()
        .chain(&request.checks)
        .chain(&request.hidden_checks)
        .cloned()
        .chain(params)
        .any(loses_a_secret)
    {
        return Err(Error::new(
            "the task has a secret in it, which the timeline would not carry to the worker",
        )
        .hint("Put it in the agent's `env` in the worker's config, and name the variable in the task."));
    }
    Ok(())
}

/// A worker that answers to `on` and would run the request. A silent one, only if there is no other.
fn willing_worker(timeline: &Timeline, on: &str, request: &Request) -> Result<WorkerStatus> {
    let mut hosts = workers::worker_names(timeline)?;
    hosts.sort_by_key(|host| host != on);
    let (mut silent, mut refusal, mut names) = (None, None, Vec::new());
    for host in &hosts {
        let Some(worker) = workers::worker(timeline, host)? else { continue };
        names.extend(worker.beat.offer.labels.iter().chain([host]).cloned());
        match worker.beat.offer.refusal(request) {
            _ if !worker.answers_to(on) => {}
            Some(why) => refusal = refusal.or(Some(format!("{host} would refuse this task: {why}"))),
            None if worker.silent => silent = Some(worker),
            None => return Ok(worker),
        }
    }
    silent.ok_or_else(|| match refusal {
        Some(refusal) => {
            Error::new(refusal).hint("Ask for less, or widen [worker] in that machine's config.")
        }
        None => {
            let guess = nearest(on, names.iter().map(String::as_str))
                .map(|guess| format!("Did you mean `{guess}`? "));
            Error::new(format!("no worker has the name or label `{on}`")).hint(format!(
                "{}`spine worker` starts one, and `spine fleet` lists them.",
                guess.unwrap_or_default()
            ))
        }
    })
}

pub(crate) fn send(timeline: &Timeline, task: Task, notify: Option<Destination>) -> Result<()> {
    let record = Record::new(task.id, now(), task.queued);
    let mut facts = opening_facts(&record, notify);
    if task.workers_are_silent {
        let notice =
            Level::Trouble.notice(format!("waiting: no worker answers to {} just now", record.queued.host));
        facts.push(Fact::once(record.id, "", record.queued_at, &notice.into()));
    }
    match timeline.append(facts) {
        Err(error) if error.outage => {
            Err(error
                .hint(format!("It may have been sent all the same: try `spine show {}` first.", record.id)))
        }
        sent => sent.map(drop),
    }
}

fn forecast(id: CycleId, offer: &Offer, request: Request) -> Result<CycleSpec> {
    let agent = request.agent.clone().unwrap_or_else(|| offer.usual_agent().to_owned());
    let driver = offer.agents.get(&agent).copied().unwrap_or(DriverKind::Codex);
    let cwd = offer.locate(request.cwd.as_deref().unwrap_or(Path::new("")));
    let worktree = (request.worktree == Some(true)).then(|| Worktree {
        repository: cwd.clone(),
        path: cwd.clone(),
        branch: format!("spine/{}", id.short()),
        base: String::new(),
    });
    let request = Request {
        cwd: Some(cwd),
        add_dirs: Some(request.add_dirs.iter().flatten().map(|dir| offer.locate(dir)).collect()),
        sandbox: request.sandbox.or(Some(offer.sandbox.min(Sandbox::WorkspaceWrite))),
        approvals: request.approvals.or(Some(Approvals::Deny)),
        ..request
    };
    request.into_spec(agent, driver, worktree)
}
