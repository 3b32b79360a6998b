//! Sends a task to a worker, and waits for it there.

use std::{
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use spine_core::{
    Approvals, CycleId, CycleSpec, DriverKind, Error, Fact, Links, Request, Result, Sandbox, Settings,
    fold::Record,
    kinds::{CycleQueued, Level, check_name},
    offer::Offer,
    spec::Worktree,
    text::nearest,
};
use spine_timeline::{REDACTED, now};

use crate::{
    Cycle, Host, Task,
    outage::patiently,
    recorder::Recorder,
    request::{USUAL_IDLE_TIMEOUT, USUAL_TIMEOUT, validate},
    stop::Stop,
    workers::Sighting,
};

const POLL: Duration = Duration::from_millis(200);
/// Longer than a runner needs to stop a tree that resists.
const CANCEL_TIME: Duration = Duration::from_secs(30);

impl Host {
    /// Only the worker knows its agents and folders, so the task is the request, with a forecast of its spec.
    pub(crate) fn resolve_for(
        &self,
        on: String,
        id: CycleId,
        mut request: Request,
        links: Links,
        by: &str,
    ) -> Result<Task> {
        check_name(&on)?;
        if self.has_role() {
            return Err(Error::new(format!("a worker's role cannot send cycles, to {on} or anywhere else"))
                .hint("Send it from a machine that has the owner's URL, or through `spine serve`."));
        }
        let params = request.params.iter().map(|param| param.value.to_string());
        let loses_a_secret = |text: String| {
            self.timeline.redactor().text(&text).matches(REDACTED).count() > text.matches(REDACTED).count()
        };
        if [&request.prompt].into_iter().chain(&request.checks).cloned().chain(params).any(loses_a_secret) {
            return Err(Error::new(
                "the task has a secret in it, which the timeline would not carry to the worker",
            )
            .hint("Put it in the agent's `env` in the worker's config, and name the variable in the task."));
        }
        let worker = self.willing(&on, &request)?;
        let spec = forecast(id, &worker.beat.offer, &request);
        validate(&spec)?;
        (request.agent, request.prompt) = (Some(spec.agent.clone()), String::new());
        let links = Links { on: Some(on.clone()), request: Some(Box::new(request)), ..links };
        let queued = CycleQueued { spec, links, host: on, requested_by: by.to_owned() };
        Ok(Task { id, queued, deliveries: Vec::new(), notify: None, unheard: worker.silent })
    }

    /// A worker that answers to `on` and would run the request. A silent one, only if there is no other.
    fn willing(&self, on: &str, request: &Request) -> Result<Sighting> {
        let mut hosts = self.worker_names()?;
        hosts.sort_by_key(|host| host != on);
        let (mut silent, mut refusal, mut names) = (None, None, Vec::new());
        for host in &hosts {
            let Some(worker) = self.worker(host)? else { continue };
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

    pub(crate) fn send(&self, task: Task) -> Result<Cycle<'_>> {
        let watch = task.watch();
        let record = Record::new(task.id, now(), task.queued);
        let unheard =
            Level::Trouble.notice(format!("waiting: no worker answers to {} just now", record.queued.host));
        let payloads = [record.queued.clone().into()].into_iter().chain(task.unheard.then(|| unheard.into()));
        let facts = payloads.map(|payload| Fact::once(record.id, "", record.queued_at, &payload));
        self.timeline.append(facts.chain(watch).collect()).map_err(|error| match error.outage {
            true => error
                .hint(format!("It may have been sent all the same: try `spine show {}` first.", record.id)),
            false => error,
        })?;
        Ok(Cycle { host: self, record, crew: None, folder: None })
    }

    /// Waits for a sent cycle's outcome. Setting `interrupted` cancels it, as it would a cycle run here.
    pub(crate) fn await_worker(&self, id: CycleId, interrupted: &AtomicBool) -> Result<()> {
        while !patiently(interrupted, || self.has_finished(id))? {
            if interrupted.load(Ordering::Relaxed) {
                self.request_cancel(id, "an interrupt")?;
                let ended = self.await_until(Self::has_finished, id, Instant::now() + CANCEL_TIME)?;
                return ended.then_some(()).ok_or_else(|| {
                    Error::new(format!("the worker has not stopped cycle {} yet", id.short()))
                        .hint("The request stands.")
                });
            }
            thread::sleep(POLL);
        }
        Ok(())
    }

    /// Ends a cancelled cycle that no worker has taken. One that takes it now finds the request, and starts nothing.
    pub(crate) fn withdraw(&self, id: CycleId, by: &str) -> Result<()> {
        let record = self.record(id)?;
        if !record.awaits_worker() {
            return Ok(());
        }
        Recorder::taking_over(&self.timeline, record).finish(Err(Stop::Cancelled(by.to_owned())))
    }

    /// For a timeline that was put back: a worker may have run these since, and must not run them again.
    pub fn withdraw_all(&self, by: &str) -> Result<usize> {
        let mut withdrawn = 0;
        for (id, _) in self.timeline.sent(Default::default()..=self.timeline.head()?)? {
            if self.record(id)?.awaits_worker() {
                self.request_cancel(id, by)?;
                withdrawn += 1;
            }
        }
        Ok(withdrawn)
    }
}

fn forecast(id: CycleId, offer: &Offer, request: &Request) -> CycleSpec {
    let request = request.clone();
    let agent = request.agent.unwrap_or_else(|| offer.usual_agent().to_owned());
    let sandbox = request.sandbox.unwrap_or(offer.sandbox.min(Sandbox::WorkspaceWrite));
    let cwd = offer.locate(request.cwd.as_deref().unwrap_or(Path::new("")));
    let branch = format!("spine/{}", id.short());
    CycleSpec {
        driver: offer.agents.get(&agent).copied().unwrap_or(DriverKind::Codex),
        agent,
        prompt: request.prompt,
        params: request.params,
        checks: request.checks,
        trust_checks: request.trust_checks,
        fix: request.fix.unwrap_or(0),
        timeout: request.timeout.unwrap_or(USUAL_TIMEOUT),
        idle_timeout: request.idle_timeout.unwrap_or(USUAL_IDLE_TIMEOUT),
        budget_usd: request.budget_usd,
        commit: request.commit,
        after: Vec::new(),
        from: None,
        worktree: (request.worktree).then(|| Worktree {
            repository: cwd.clone(),
            path: cwd.clone(),
            branch,
            base: String::new(),
        }),
        settings: Settings {
            sandbox,
            network: request.network == Some(true) || !sandbox.confines(),
            add_dirs: request.add_dirs.iter().flatten().map(|dir| offer.locate(dir)).collect(),
            cwd,
            model: request.model,
            effort: request.effort,
            approvals: request.approvals.unwrap_or(Approvals::Deny),
        },
    }
}
