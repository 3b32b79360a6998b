//! What may stop or redirect a cycle from outside: deadlines, its budget, signals and control events.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use spine_core::{
    CycleSpec, Payload, Reason,
    kinds::{ApprovalAnswered, CancelRequested},
    time::brief,
};
use spine_ledger::Meter;
use spine_timeline::{Follower, Query};

use crate::{Host, recorder::Recorder, stop::Stop};

const CONTROL_POLL: Duration = Duration::from_millis(50);

pub struct Watch<'a> {
    host: &'a Host,
    spec: &'a CycleSpec,
    interrupted: &'a AtomicBool,
    started: Instant,
    control: Follower<'a>,
    polled: Instant,
    meter: Meter,
    /// Control events for the agent, waiting to be passed on.
    pub inbox: VecDeque<Payload>,
}

impl<'a> Watch<'a> {
    pub fn new(
        host: &'a Host,
        id: spine_core::CycleId,
        spec: &'a CycleSpec,
        interrupted: &'a AtomicBool,
    ) -> Self {
        let control =
            host.timeline.follow(Query::cycle(id).kinds(&[ApprovalAnswered::KIND, CancelRequested::KIND]));
        let (started, inbox) = (Instant::now(), VecDeque::new());
        Self { host, spec, interrupted, started, control, polled: started, meter: Meter::default(), inbox }
    }

    /// Commits what is due, and fails if the cycle must stop.
    pub fn check(&mut self, recorder: &mut Recorder<'_>) -> Result<(), Stop> {
        recorder.flush_due()?;
        if self.interrupted.load(Ordering::Relaxed) {
            return Err(Stop::Cancelled("an interrupt".to_owned()));
        }
        if self.spec.timeout.passed(self.started.elapsed()) {
            let message = format!("the cycle reached its time limit of {}", self.spec.timeout);
            return Err(Reason::Timeout.because(message, "Raise --timeout, or split the task.").into());
        }
        if self.polled.elapsed() >= CONTROL_POLL {
            self.polled = Instant::now();
            self.read_control(recorder)?;
        }
        let metered =
            self.meter.check(&self.host.ledger, &self.host.timeline, &recorder.record, recorder.reports)?;
        metered.warnings.into_iter().for_each(|warning| recorder.warn(warning));
        metered.failure.map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// Fails if the agent has been silent for too long.
    pub fn check_idle(&self, silence: Duration, awaiting: Option<&str>) -> Result<(), Stop> {
        /// For a request that needs no model and no person.
        const REPLY_TIME: Duration = Duration::from_secs(60);
        let stalled = self.spec.idle_timeout.passed(silence);
        Err(Stop::Failed(match awaiting {
            Some(request) if stalled || silence >= REPLY_TIME => Reason::Stalled.because(
                format!("the agent did not answer `{request}` within {}", brief(silence)),
                "Check that its `command` starts the right program; `spine doctor` tries it.",
            ),
            None if stalled => Reason::Stalled.because(
                format!("the agent was silent for {}", self.spec.idle_timeout),
                "If its commands or its model need longer, raise --idle-timeout.",
            ),
            _ => return Ok(()),
        }))
    }

    fn read_control(&mut self, recorder: &mut Recorder<'_>) -> Result<(), Stop> {
        for mut event in self.control.next_page(Duration::ZERO)? {
            self.host.timeline.restore(&mut event)?;
            match event.payload() {
                Some(Payload::CancelRequested(cancel)) => return Err(Stop::Cancelled(cancel.by)),
                Some(payload) => {
                    recorder.record.apply(event.at, &payload);
                    self.inbox.push_back(payload);
                }
                None => {}
            }
        }
        Ok(())
    }
}
