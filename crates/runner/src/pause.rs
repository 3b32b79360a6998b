//! A cycle that cannot go on now gives up its process and its place. It keeps its run folder, and with it its hold on the folder.

use std::time::Duration;

use spine_core::{
    Failure, Result,
    kinds::{CyclePaused, MessageSent},
    provider::Cause,
    time::brief,
    waiting::{WaitKind, WaitingFor},
};
use spine_timeline::{now, offline::retry_while_offline};

use crate::{dispatch::Resumption, paused::Paused, provider, run::Run, stop::Stop};

const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

pub(crate) struct Pause {
    resumption: Resumption,
    waiting_for: WaitingFor,
    cause: Option<Cause>,
}

impl Run<'_> {
    pub(crate) fn pause_for_answers(&self) -> Pause {
        let question = self.recorder.record.open_question().map_or("", |question| &question.text);
        let resumption =
            Resumption { agents: vec![self.spec.agent.clone()], gives_up_at: None, awaits_answer: true };
        Pause { resumption, waiting_for: WaitingFor::answer(question), cause: None }
    }

    /// Gives the failure back if the cycle may neither wait nor turn to another agent.
    pub(crate) fn pause_for_provider(
        &mut self,
        mut failure: Failure,
        was_answered: bool,
    ) -> Result<Pause, Stop> {
        let Some(fault) = failure.fault.filter(|fault| fault.is_agents_own()) else {
            return Err(failure.into());
        };
        let (spec, carried, now) = (self.spec, &mut self.carried, now());
        carried.failures = if was_answered { 0 } else { carried.failures + 1 };
        let backoff =
            FIRST_PAUSE.saturating_mul(1 << carried.failures.saturating_sub(1).min(10)).min(LONGEST_PAUSE);
        // A reset that has passed, and changed nothing, says nothing about when it will.
        let until = provider::reset_of(fault).filter(|reset| *reset > now).unwrap_or(now.plus(backoff));
        let left = spec
            .wait_for_provider
            .and_then(|limit| limit.0)
            .map(|limit| limit.saturating_sub(carried.waited));
        let waits = fault.passes() && left.is_some_and(|left| until.since(now) <= left);
        if !waits {
            carried.given_up.push(spec.agent.clone());
        }
        let mut agents = [std::slice::from_ref(&spec.agent), &spec.fallback].concat();
        agents.retain(|agent| !carried.given_up.contains(agent));
        if agents.is_empty() {
            if let Some(left) = left.filter(|_| fault.passes()) {
                let why = format!(
                    "It would have to wait {} more, and --wait-for-provider leaves {}.",
                    brief(until.since(now)),
                    brief(left)
                );
                failure.error.hints = vec![why];
            }
            return Err(failure.into());
        }
        let mut waiting_for = WaitingFor::new(
            WaitKind::Place,
            format!("`{}` {}, and another agent is to take over", spec.agent, fault.cause.trouble()),
        );
        if waits {
            carried.waited += until.since(now);
            provider::hold(self.machine, &self.recorder, fault, until)?;
            waiting_for = WaitingFor::provider(&spec.agent, fault.cause, until);
        }
        let resumption =
            Resumption { agents, gives_up_at: left.map(|left| now.plus(left)), awaits_answer: false };
        Ok(Pause { resumption, waiting_for, cause: Some(fault.cause) })
    }

    /// In this order, a kill at any point leaves a cycle that recovery either requeues whole or closes as lost.
    pub(crate) fn pause(
        &mut self,
        pause: Pause,
        message: MessageSent,
        must_repeat: bool,
    ) -> Result<(), Stop> {
        self.watch.read_control(&mut self.recorder, false)?;
        self.watch.dispatch.save_task(&self.recorder.record, self.folder, pause.resumption)?;
        let paused = Paused {
            carried: self.carried.clone(),
            message,
            must_repeat,
            steers: self.watch.take_steers(),
            cause: pause.cause,
            worked: self.watch.elapsed(),
            order: self.recorder.order.map(|order| order + 1),
            usage_complete: self.recorder.usage_complete,
            control: self.watch.acted_on,
        };
        paused.write(self.folder)?;
        self.recorder.record(CyclePaused { waiting_for: pause.waiting_for });
        self.recorder.flush()?;
        Ok(retry_while_offline(self.watch.interrupted, || self.recorder.deliver())?)
    }
}
