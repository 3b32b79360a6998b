//! What may stop or redirect a cycle from outside: deadlines, its budget, signals and control events.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use spine_core::{
    CycleSpec, Error, Event, Failure, Payload, Reason,
    fold::Record,
    kinds::{ApprovalAnswered, CancelRequested, DelegationRequested, SteerRequested},
    time::brief,
};
use spine_ledger::Meter;
use spine_timeline::{Follower, Query};

use crate::{
    Host,
    outage::{if_reached, patiently},
    recorder::Recorder,
    stop::Stop,
};

const CONTROL_POLL: Duration = Duration::from_millis(50);
/// Each look is then a round trip, and a fleet's runners share one database.
const SHARED_CONTROL_POLL: Duration = Duration::from_millis(250);
const FAMILY_POLL: Duration = Duration::from_millis(250);

pub struct Watch<'a> {
    host: &'a Host,
    spec: &'a CycleSpec,
    pub interrupted: &'a AtomicBool,
    /// `None` while the cycle is in the queue.
    started: Option<Instant>,
    control: Follower<'a>,
    /// Control events that could not be acted on while the database or its bucket was away.
    unread: Vec<Event>,
    /// How many of its usage reports have been priced without the ledger.
    priced: usize,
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
            unread: Vec::new(),
            priced: 0,
            polled: Instant::now(),
            meter: Meter::default(),
            family: None,
            children_running: false,
            inbox,
        }
    }

    /// Starts the clock, unless the cycle was cancelled or priced out while it waited.
    pub fn start(&mut self, recorder: &mut Recorder<'_>) -> Result<(), Stop> {
        // It must know that it was not cancelled, so this look waits for the database.
        self.unread.extend(patiently(self.interrupted, || self.control.next_page(Duration::ZERO))?);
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
        let poll = if self.host.timeline.shared().is_some() { SHARED_CONTROL_POLL } else { CONTROL_POLL };
        if self.polled.elapsed() >= poll {
            self.read_control(recorder, true)?;
            self.polled = Instant::now();
        }
        if self.family.is_some_and(|looked| looked.elapsed() >= FAMILY_POLL) {
            let overspent = if_reached(self.check_family(&recorder.record))?;
            self.family = Some(Instant::now());
            overspent.flatten().map_or(Ok(()), Err)?;
        }
        let metered = (!recorder.is_holding_back()).then(|| {
            if_reached(self.meter.check(
                &self.host.ledger,
                &self.host.timeline,
                &recorder.record,
                recorder.reports,
            ))
        });
        let Some(metered) = metered.transpose()?.flatten() else { return self.check_alone(recorder) };
        metered.warnings.into_iter().for_each(|warning| recorder.warn(warning));
        metered.failure.map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// Holds the cycle to its own budget by its own reports. Budgets that it shares must wait for the database.
    fn check_alone(&mut self, recorder: &Recorder<'_>) -> Result<(), Stop> {
        let is_new = std::mem::replace(&mut self.priced, recorder.spending.len()) < recorder.spending.len();
        let Some(budget) = self.spec.budget_usd.filter(|_| is_new) else { return Ok(()) };
        let spent = self.host.ledger.spend_of(&recorder.spending)?.priced();
        if spent <= budget {
            return Ok(());
        }
        let message = format!("the cycle spent {spent}, over its budget of {budget}");
        Err(Reason::OverBudget.because(message, "Raise --budget, or use a cheaper model.").into())
    }

    /// Whether the agent has a reason to be silent: a person or a child that it may be waiting for.
    pub fn excuses_silence(&self, record: &Record) -> bool {
        self.children_running || !record.work.approvals.pending.is_empty()
    }

    /// A budget covers a cycle's descendants too, also once the cycle itself has ended.
    fn check_family(&mut self, record: &Record) -> Result<Option<Failure>, Error> {
        let host = self.host;
        self.children_running =
            host.children(record.id)?.into_iter().any(|child| host.has_finished(child) == Ok(false));
        let overspent = host.budgets(record)?.into_iter().find(|(_, budget, spent)| spent > budget);
        Ok(overspent.map(|(member, budget, spent)| {
            let message = format!(
                "cycle {} and its children spent {spent}, over its budget of {budget}",
                member.short()
            );
            Reason::OverBudget.because(message, "Raise that cycle's --budget, or use cheaper models.")
        }))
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
        self.unread.extend(if_reached(self.control.next_page(Duration::ZERO))?.unwrap_or_default());
        for mut event in std::mem::take(&mut self.unread) {
            if if_reached(self.act_on(&mut event, recorder, hiring, &mut cancelled))?.is_none() {
                self.unread.push(event);
            }
        }
        cancelled.map_or(Ok(()), Err)
    }

    fn act_on(
        &mut self,
        event: &mut Event,
        recorder: &mut Recorder<'_>,
        hiring: bool,
        cancelled: &mut Option<Stop>,
    ) -> Result<(), Error> {
        self.host.timeline.restore(event)?;
        match event.payload() {
            Some(Payload::CancelRequested(cancel)) => *cancelled = Some(Stop::Cancelled(cancel.by)),
            Some(Payload::DelegationRequested(asked)) if hiring && cancelled.is_none() => {
                recorder.flush()?;
                self.host.hire(&recorder.record, asked)?;
                self.family.get_or_insert_with(Instant::now);
            }
            Some(Payload::DelegationRequested(asked)) => {
                self.host.link(recorder.record.id, asked.child, Some("its parent is ending".to_owned()))?;
            }
            Some(payload) => {
                recorder.record.apply(event.at, &payload);
                self.inbox.push_back(payload);
            }
            None => {}
        }
        Ok(())
    }
}
