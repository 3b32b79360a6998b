//! Carries out what `decide` says.

use spine_core::{
    CycleId, Error, Reason, Usd,
    job::{JobStatus, Role},
    kinds::{Feedback, JobAssigned, JobState, JobStep, SendBack},
    waiting::{WaitKind, WaitingFor},
};
use spine_cycles::jobs;
use spine_dispatch::{control::cancel_all, start_dispatcher::if_cycles_are_unowned};

use crate::{
    decide::{NewStep, Next, decide, failed, ready},
    driver::{Driver, Flow, Halt},
    examine::examine,
    resolve::resolve,
    shipped_before::was_undone,
    steps,
    wake::Wake,
};

impl Driver<'_> {
    pub fn advance(&self) -> Result<Flow, Halt> {
        let job = self.job;
        if job.queued.repository.is_none() {
            return match resolve(self.machine, self.forge, job.id, job.queued.clone(), true) {
                Ok((queued, _)) => Ok(self.record("", JobAssigned { queued }).map(|()| Flow::Again)?),
                Err(error) => self.refused(error),
            };
        }
        // Whatever has been asked since, a change that has reached its branch is merged.
        if let Some(intent) = self.landed()? {
            return self.conclude_merge(intent);
        }
        if let Some(flow) = self.merged_on_forge()? {
            return Ok(flow);
        }
        match decide(job, self.outcomes) {
            Next::End(status, by) => self.end(status, by),
            Next::Submit(step) => self.submit(step),
            Next::Await(cycles) => self.await_cycles(cycles),
            Next::Begin(role) => self.begin(role),
            Next::Start(new) => self.start(new),
            Next::Revise(work, text) => {
                let merged_in = if job.published.is_some() { self.with_pushed_commits(&work)? } else { None };
                let feedback =
                    Feedback { because: SendBack::Person, continues: work.step.cycle, text, merged_in };
                self.start(vec![NewStep::sending_back(&work, feedback)])
            }
            Next::Examine(work) => Ok(self
                .record(&work.step.cycle.to_string(), examine(job, self.outcomes, &work)?)
                .map(|()| Flow::Again)?),
            Next::AskAboutPlan => {
                let why =
                    WaitingFor::new(WaitKind::Plan, "a person must read its plan before the build starts");
                self.stop(JobState { waiting_for: Some(why), ..JobState::new(JobStatus::Waiting) })
            }
            Next::Stop(state) => self.stop(state),
            Next::Land(landing) if job.queued.opens_pull_request() => self.publish(&landing),
            Next::Land(landing) if landing.is_to_merge => self.merge(&landing),
            Next::Land(landing) => self.stop(ready(landing.doubt)),
        }
    }

    fn refused(&self, error: Error) -> Result<Flow, Halt> {
        if error.outage {
            return Err(error.into());
        }
        self.stop(JobState { hint: error.hints.last().cloned(), ..failed(Reason::Refused, error.message) })
    }

    fn await_cycles(&self, cycles: Vec<CycleId>) -> Result<Flow, Halt> {
        if_cycles_are_unowned(self.machine, &cycles).ok();
        Ok(Flow::Sleep(Wake::on(cycles)))
    }

    fn end(&self, status: JobStatus, by: &str) -> Result<Flow, Halt> {
        let unfinished = Vec::from_iter(
            self.outcomes.iter().filter(|(_, cycle)| !cycle.status.is_final()).map(|(id, _)| *id),
        );
        if !unfinished.is_empty() {
            cancel_all(self.machine, &unfinished, by)?;
            return self.await_cycles(unfinished);
        }
        let mut state = JobState::new(status);
        if status == JobStatus::Discarded {
            (state.warnings, state.hint) = (self.remove_worktrees(None), self.how_to_recover());
        } else {
            state.error = Some(format!("cancelled by {by}"));
        }
        if self.job.published.is_some()
            && let Err(error) = self.forge.close(self.job)
        {
            state.warnings.push(format!("its pull request is still open: {}", error.message));
        }
        self.stop(state)
    }

    fn submit(&self, step: &JobStep) -> Result<Flow, Halt> {
        let (job, mut share) = (self.job, None);
        if let Some(budget) = job.queued.request.budget_usd {
            // Steps that run side by side share what is left, so that together they stay within it.
            let is_at_work = |other: &&JobStep| {
                self.outcomes
                    .get(&other.cycle)
                    .map_or(other.commands == step.commands, |cycle| !cycle.status.is_final())
            };
            let (spent, sharers) =
                (steps::spend(self.machine, job)?, job.steps.iter().filter(is_at_work).count().max(1));
            let left = Usd::from_nanos(budget.saturating_sub(spent.total()).nanos() / sharers as u64);
            if left == Usd::ZERO {
                if sharers > 1 && self.outcomes.values().any(|cycle| !cycle.status.is_final()) {
                    return self.await_cycles(self.outcomes.keys().copied().collect());
                }
                let message = format!(
                    "the job has spent {}, and its budget is {budget}, so its {} step did not start",
                    spent.cost_text(),
                    step.role
                );
                return self.stop(failed(Reason::OverBudget, message));
            }
            share = Some(left);
        }
        match steps::submit(self.machine, job, self.outcomes, step, share) {
            Ok(()) => Ok(Flow::Again),
            Err(error) => self.refused(error.about(format_args!("its {} step could not start", step.role))),
        }
    }

    fn begin(&self, role: Role) -> Result<Flow, Halt> {
        let (mut awaited, short) = (Vec::new(), self.job.id.short());
        for earlier in &self.job.queued.after {
            let earlier = jobs::latest_try(&self.machine.timeline, &self.machine.ledger, *earlier)?;
            let job = jobs::job(&self.machine.timeline, earlier)?;
            let (fate, step) = match job.status() {
                JobStatus::Merged if was_undone(self.machine, &job)? => {
                    (format!("whose change is no longer on {}", job.queued.branch()), "retry")
                }
                JobStatus::Merged => continue,
                JobStatus::Discarded => ("which is discarded".to_owned(), "retry"),
                status if status.came_to_nothing() => (format!("which is {status}"), "show"),
                _ => {
                    awaited.push(earlier);
                    continue;
                }
            };
            let earlier = earlier.short();
            let state =
                failed(Reason::DependencyFailed, format!("it was to start after job {earlier}, {fate}"));
            let hint =
                format!("Get that one going with `spine {step} {earlier}`, and then: spine retry {short}");
            return self.stop(JobState { hint: Some(hint), ..state });
        }
        if let Some(earlier) = awaited.first() {
            let why = WaitingFor::new(WaitKind::Job, format!("job {} must be merged first", earlier.short()));
            return self.wait(
                WaitingFor { cycle: Some(earlier.as_cycle()), ..why },
                Wake::on(awaited.iter().map(|id| id.as_cycle()).collect()),
            );
        }
        if let Some(held) = self.await_green_head()? {
            return Ok(held);
        }
        let attempts = if role == Role::Plan { 1 } else { self.job.queued.builders().len() };
        self.start((0..attempts).map(|attempt| NewStep::first(role, attempt)).collect())
    }
}
