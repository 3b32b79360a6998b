//! A worker takes the jobs that are sent to it, and wakes those that are given a command from elsewhere.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use spine_core::{
    Error, Fact, Reason, Request, Result, Seq,
    job::{JobId, JobStatus},
    job_fold::Job,
    kinds::{Command, JobAssigned, JobCommand, JobQueued, JobState},
    offer::Offer,
};
use spine_cycles::jobs;
use spine_dispatch::{job_folder::Guard, start_dispatcher::wake_or_start, within_offer};
use spine_runner::Machine;
use spine_timeline::{Query, now};

use crate::{decide::failed, driver::Forge, resolve::resolve};

const POLL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Taker {
    /// How far it has looked.
    looked: Seq,
    looked_at: Option<Instant>,
}

impl Taker {
    pub fn step(&mut self, machine: &Machine, forge: &dyn Forge, offer: &Offer) -> Result<()> {
        if self.looked_at.is_some_and(|when| when.elapsed() < POLL) {
            return Ok(());
        }
        self.looked_at = Some(Instant::now());
        let head = machine.timeline.head()?;
        // A database that failed over may have lost its last events.
        let after = if head < self.looked { Seq(0) } else { self.looked };
        if head > after {
            let news = machine.timeline.read(
                &Query { after, until: Some(head), ..Query::default() }
                    .kinds(&[JobQueued::KIND, JobCommand::KIND]),
            )?;
            let is_anothers = |host: &serde_json::Value| host != machine.name.as_str();
            let ids = news
                .iter()
                .filter(|event| !event.data.get("host").is_some_and(is_anothers))
                .filter_map(|event| event.trace_id);
            for id in BTreeSet::from_iter(ids.map(JobId::from)) {
                match jobs::job(&machine.timeline, id) {
                    Ok(job) if job.queued.host == machine.name && !job.is_idle() => {
                        take(machine, forge, offer, &job)?
                    }
                    Err(error) if error.outage => return Err(error),
                    _ => {}
                }
            }
        }
        self.looked = head;
        Ok(())
    }
}

fn take(machine: &Machine, forge: &dyn Forge, offer: &Offer, job: &Job) -> Result<()> {
    let record =
        |which: &str, payload| machine.timeline.claim(Fact::once(job.id.as_cycle(), which, now(), &payload));
    let stop = |state: JobState| {
        record(&job.states.to_string(), JobState { commands: job.commands.len(), ..state }.into()).map(drop)
    };
    // One that was asked for on this machine is its user's own, and the offer is for others.
    let is_sent = job.queued.on.is_some() || !job.queued.adopts.is_empty();
    if !job.awaits_worker() {
        if let Some(why) = offer
            .refusal(&job.queued.request)
            .filter(|_| is_sent && !spine_dispatch::job_folder::path(machine, job.id).exists())
        {
            return stop(failed(Reason::Refused, format!("{} did not go on with it: {why}", machine.name)));
        }
    } else if job.commands.iter().any(|order| matches!(order.command, Command::Cancel | Command::Discard)) {
        return stop(JobState::new(JobStatus::Cancelled));
    } else {
        match accept(machine, forge, offer, job) {
            Ok(queued) => drop(record("", JobAssigned { queued }.into())?),
            Err(error) if error.outage => return Err(error),
            Err(error) => {
                return stop(failed(
                    Reason::Refused,
                    format!("{} did not run it: {}", machine.name, error.sentences()),
                ));
            }
        }
    }
    Guard::lock(machine)?.activate(job.id)?;
    wake_or_start(machine)
}

fn accept(machine: &Machine, forge: &dyn Forge, offer: &Offer, job: &Job) -> Result<JobQueued> {
    let refuse = |request: &Request| offer.refusal(request).map_or(Ok(()), |why| Err(Error::new(why)));
    refuse(&job.queued.request)?;
    let queued =
        JobQueued { request: within_offer(machine, offer, &job.queued.request, true), ..job.queued.clone() };
    let (queued, specs) = resolve(machine, forge, job.id, queued, true)?;
    // Again for each agent, now that links are followed and defaults filled in.
    specs.iter().try_for_each(|spec| refuse(&Request::of_spec(spec))).map(|()| queued)
}
