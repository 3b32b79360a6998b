//! What may stop or redirect a cycle from outside: deadlines, its budget, signals and control events.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use spine_core::{
    CycleSpec, Payload, Reason,
    fold::Record,
    kinds::{ApprovalAnswered, CancelRequested, DelegationRequested, SteerRequested},
    time::brief,
};
use spine_ledger::Meter;
use spine_timeline::{Follower, Query};

use crate::{Host, recorder::Recorder, stop::Stop};

const CONTROL_POLL: Duration = Duration::from_millis(50);
const FAMILY_POLL: Duration = Duration::from_millis(250);

pub struct Watch<'a> {
    host: &'a Host,
    spec: &'a CycleSpec,
    interrupted: &'a AtomicBool,
    /// `None` while the cycle is in the queue.
    started: Option<Instant>,
    control: Follower<'a>,
    polled: Instant,
    meter: Meter,
    /// When its family was last looked at. `None` for a cycle with no parent and no child.
    family: Option<Instant>,
    children_running: bool,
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
        let kinds =
            [ApprovalAnswered::KIND, CancelRequested::KIND, SteerRequested::KIND, DelegationRequested::KIND];
        let (control, inbox) = (host.timeline.follow(Query::cycle(id).kinds(&kinds)), VecDeque::new());
        Self {
            host,
            spec,
            interrupted,
            started: None,
            control,
            polled: Instant::now(),
            meter: Meter::default(),
            family: None,
            children_running: false,
            inbox,
        }
    }

    /// Starts the clock, unless the cycle was cancelled or priced out while it waited.
    pub fn start(&mut self, recorder: &mut Recorder<'_>) -> Result<(), Stop> {
        self.read_control(recorder, false)?;
        self.started = Some(Instant::now());
        self.family = recorder.record.queued.links.owner().and(self.started);
        self.check(recorder)
    }

    /// Commits what is due, and fails if the cycle must stop.
    pub fn check(&mut self, recorder: &mut Recorder<'_>) -> Result<(), Stop> {
        recorder.flush_due()?;
        if self.interrupted.load(Ordering::Relaxed) {
            return Err(Stop::Cancelled("an interrupt".to_owned()));
        }
        if self.started.is_some_and(|started| self.spec.timeout.passed(started.elapsed())) {
            let message = format!("the cycle reached its time limit of {}", self.spec.timeout);
            return Err(Reason::Timeout.because(message, "Raise --timeout, or split the task.").into());
        }
        if self.polled.elapsed() >= CONTROL_POLL {
            self.polled = Instant::now();
            self.read_control(recorder, true)?;
        }
        if self.family.is_some_and(|looked| looked.elapsed() >= FAMILY_POLL) {
            self.family = Some(Instant::now());
            self.check_family(&recorder.record)?;
        }
        let metered =
            self.meter.check(&self.host.ledger, &self.host.timeline, &recorder.record, recorder.reports)?;
        metered.warnings.into_iter().for_each(|warning| recorder.warn(warning));
        metered.failure.map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// Whether the agent has a reason to be silent: a person or a child that it may be waiting for.
    pub fn excuses_silence(&self, record: &Record) -> bool {
        self.children_running || !record.work.approvals.pending.is_empty()
    }

    /// A budget covers a cycle's descendants too, also once the cycle itself has ended.
    fn check_family(&mut self, record: &Record) -> Result<(), Stop> {
        let host = self.host;
        self.children_running =
            host.children(record.id)?.into_iter().any(|child| host.has_finished(child) == Ok(false));
        for member in host.ancestors(record)?.iter().chain([record]) {
            let Some(budget) = member.queued.spec.budget_usd else { continue };
            let spent = host.tree_spend(member.id)?.priced();
            if spent > budget {
                let message = format!(
                    "cycle {} and its children spent {spent}, over its budget of {budget}",
                    member.id.short()
                );
                return Err(Reason::OverBudget
                    .because(message, "Raise that cycle's --budget, or use cheaper models.")
                    .into());
            }
        }
        Ok(())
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

    /// Takes new control events. Children are started only while `hiring`.
    pub fn read_control(&mut self, recorder: &mut Recorder<'_>, hiring: bool) -> Result<(), Stop> {
        let mut cancelled = None;
        for mut event in self.control.next_page(Duration::ZERO)? {
            self.host.timeline.restore(&mut event)?;
            match event.payload() {
                Some(Payload::CancelRequested(cancel)) => cancelled = Some(Stop::Cancelled(cancel.by)),
                Some(Payload::DelegationRequested(asked)) if hiring && cancelled.is_none() => {
                    recorder.flush()?;
                    self.host.hire(&recorder.record, asked)?;
                    self.family.get_or_insert_with(Instant::now);
                }
                Some(Payload::DelegationRequested(asked)) => {
                    self.host.link(
                        recorder.record.id,
                        asked.child,
                        Some("its parent is ending".to_owned()),
                    )?;
                }
                Some(payload) => {
                    recorder.record.apply(event.at, &payload);
                    self.inbox.push_back(payload);
                }
                None => {}
            }
        }
        cancelled.map_or(Ok(()), Err)
    }
}
