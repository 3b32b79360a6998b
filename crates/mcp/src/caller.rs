//! Who calls the tools, and what is within their reach.

use std::time::Duration;

use serde_json::json;
use spine_app::{
    App, MergeOptions, Order, Shipment, Subject, Submission, ask_for_job, ask_to_continue, ask_to_wake,
    capability::Capability, wait, wait_for_jobs::for_job,
};
use spine_core::{
    CycleId, Error, Request, Result,
    job::{JobId, JobOptions},
};

use crate::arguments::Ship;

const MAX_WAIT: Duration = Duration::from_secs(1800);

pub struct Caller {
    pub app: App,
    /// Set for an agent that Spine runs. Without one, the caller is the user.
    pub capability: Option<Capability>,
    pub by: String,
}

impl Caller {
    pub fn subject(&self, text: &str) -> Result<Subject> {
        let subject = self.app.subject(text)?;
        match (&self.capability, subject) {
            (None, _) => {}
            (Some(capability), Subject::Cycle(id)) => {
                capability.check_reach(&self.app.home, &self.app.timeline, id)?
            }
            (Some(capability), Subject::Job(id)) => {
                capability.check_reach_of_job(&self.app.home, &self.app.timeline, id)?
            }
        }
        Ok(subject)
    }

    /// A job stands for its cycle that is at work.
    pub fn find(&self, text: &str) -> Result<CycleId> {
        self.app.cycle_at_work(self.subject(text)?)
    }

    pub fn receipt(&self, subject: Subject) -> Result<String> {
        let id = match subject {
            Subject::Cycle(id) => return Ok(self.app.full_receipt(id)?.brief_json()),
            Subject::Job(id) => id,
        };
        // A model pays for every token, and wrote the spec itself.
        let mut receipt = json!(self.app.job(id)?);
        if let Some(fields) = receipt.as_object_mut() {
            fields.retain(|key, value| {
                !value.is_null()
                    && *value != json!([])
                    && !["spec", "host", "queued_at"].contains(&key.as_str())
            });
        }
        Ok(receipt.to_string())
    }

    pub fn wait(&self, subject: Subject, seconds: Option<u64>) -> Result<String> {
        // The runner gives its agents an hour per call. Other clients often give up after a minute.
        let usual = if self.capability.is_some() { MAX_WAIT } else { Duration::from_secs(50) };
        let limit = seconds.map_or(usual, Duration::from_secs).min(MAX_WAIT);
        match subject {
            Subject::Cycle(id) => wait::for_cycle(&self.app, id, limit)?,
            Subject::Job(id) => drop(for_job(&self.app, id, limit)?),
        }
        self.receipt(subject)
    }

    /// For a job that has just been given a command.
    pub fn wake_and_wait(&self, id: JobId, seconds: Option<u64>) -> Result<String> {
        if let Some(capability) = &self.capability {
            ask_to_wake(&self.app, capability, id)?;
        }
        self.wait(Subject::Job(id), seconds)
    }

    pub fn ship(&self, ship: Ship) -> Result<String> {
        let Ship {
            spec,
            agent,
            cwd,
            checks,
            into,
            plan_with,
            review_with,
            attempts,
            merge,
            pr,
            require,
            unguard,
            after,
            labels,
            budget_usd,
            wait,
        } = ship;
        let (merge, require) =
            (merge.map(|word| word.parse()).transpose()?, require.map(|word| word.parse()).transpose()?);
        let options = JobOptions { into, plan_with, agents: Vec::new(), attempts, review_with, merge, pr };
        let mut request = Request {
            prompt: spec,
            agent,
            cwd,
            checks,
            require,
            unguard,
            after,
            labels,
            budget_usd,
            ..Request::default()
        };
        let id = match &self.capability {
            Some(capability) => {
                for earlier in &mut request.after {
                    let Subject::Job(id) = self.subject(earlier)? else {
                        return Err(Error::new("`after` takes the ids of jobs"));
                    };
                    *earlier = id.to_string();
                }
                ask_for_job(&self.app, capability, request, options)?
            }
            None => {
                self.app
                    .ship(Shipment::new(request, options, &self.by))?
                    .first()
                    .ok_or_else(|| Error::new("no job was made"))?
                    .id
            }
        };
        if wait { self.wait(Subject::Job(id), None) } else { self.receipt(Subject::Job(id)) }
    }

    pub fn merge(&self, id: &str, fix: Option<u32>) -> Result<String> {
        let subject = self.subject(id)?;
        if let Some(capability) = &self.capability {
            let agent = self.app.record(capability.cycle)?.queued.spec.agent;
            if !self.app.agent_config(&agent)?.may_merge {
                return Err(Error::new(format!("`{agent}` may not merge"))
                    .hint("Say in your last message what is ready, and a person merges it."));
            }
        }
        self.wake_and_wait(
            self.app.merge(subject, MergeOptions { fix, ..MergeOptions::default() }, &self.by)?,
            None,
        )
    }

    pub fn go_on(&self, id: &str, text: String) -> Result<String> {
        let next = match (self.subject(id)?, &self.capability) {
            (Subject::Job(id), _) => {
                return self.app.revise(id, &text, &self.by).and_then(|()| self.wake_and_wait(id, Some(0)));
            }
            (Subject::Cycle(id), _) if self.app.record(id)?.queued.links.job.is_some() => {
                return Err(Error::new("that cycle is a step of a job").hint("Give the job's id."));
            }
            (Subject::Cycle(id), Some(capability)) => ask_to_continue(&self.app, capability, id, text)?,
            (Subject::Cycle(id), None) => {
                self.app
                    .submit(Submission::new(
                        Order::Continue(id, Request { prompt: text, ..Request::default() }),
                        &self.by,
                    ))?
                    .id
            }
        };
        self.receipt(Subject::Cycle(next))
    }

    pub fn inbox(&self) -> Result<String> {
        let mut items = self.app.inbox()?;
        items.retain(|item| self.capability.is_none() || self.subject(&item.id).is_ok());
        Ok(json!(items).to_string())
    }
}
