//! What may stop or redirect a cycle from outside: deadlines, its budget, signals and control events.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use spine_core::{
    CycleId, CycleSpec, Error, Event, Failure, Payload, Reason, Seq, Status,
    fold::Record,
    kinds::{ApprovalAnswered, CancelRequested, DelegationRequested, QuestionAnswered, SteerRequested},
    text::one_line,
    time::brief,
};
use spine_cycles::{family, has_finished};
use spine_timeline::{
    Follower, Query,
    offline::{none_if_offline, retry_while_offline},
};

use crate::{
    budget::{Budgets, overspent_family},
    control::link_child,
    dispatch::Dispatch,
    machine::Machine,
    paused::Paused,
    recorder::Recorder,
    stop::Stop,
};

const CONTROL_POLL: Duration = Duration::from_millis(50);
/// Each look is then a round trip, and a fleet's runners share one database.
const SHARED_CONTROL_POLL: Duration = Duration::from_millis(250);
const FAMILY_POLL: Duration = Duration::from_millis(250);

pub struct Watch<'a> {
    machine: &'a Machine,
    pub dispatch: &'a dyn Dispatch,
    spec: &'a CycleSpec,
    pub interrupted: &'a AtomicBool,
    /// `None` until the cycle starts.
    started: Option<Instant>,
    /// How long it had worked before a pause.
    worked: Duration,
    control: Follower<'a>,
    /// The last control event that it has taken.
    pub acted_on: Seq,
    /// Control events that could not be acted on while the database or its bucket was away.
    unread: Vec<Event>,

    polled: Instant,
    budgets: Budgets,
    /// When its family was last looked at. `None` for a cycle with no parent and no child.
    family: Option<Instant>,
    children_running: bool,
    /// Why the cycle must stop, once that is known.
    stopped: Option<Stop>,
    /// Control events for the agent, waiting to be passed on.
    pub inbox: VecDeque<Payload>,
}

impl<'a> Watch<'a> {
    pub fn new(
        machine: &'a Machine,
        dispatch: &'a dyn Dispatch,
        id: CycleId,
        spec: &'a CycleSpec,
        interrupted: &'a AtomicBool,
    ) -> Self {
        let (control, inbox) = (control_events(machine, id, Seq::default()), VecDeque::new());
        Self {
            machine,
            dispatch,
            spec,
            interrupted,
            started: None,
            worked: Duration::ZERO,
            acted_on: Seq::default(),
            control,
            unread: Vec::new(),

            polled: Instant::now(),
            budgets: Budgets::default(),
            family: None,
            children_running: false,
            stopped: None,
            inbox,
        }
    }

    /// Goes on where a paused cycle's last runner stopped.
    pub fn resume(&mut self, id: CycleId, paused: &Paused) {
        (self.worked, self.acted_on, self.control) =
            (paused.worked, paused.control, control_events(self.machine, id, paused.control));
        let steers =
            paused.steers.iter().map(|text| SteerRequested { text: text.clone(), by: String::new() });
        self.inbox.extend(steers.map(Payload::from));
    }

    /// The time that counts against its limit.
    pub fn elapsed(&self) -> Duration {
        self.worked + self.started.map_or(Duration::ZERO, |started| started.elapsed())
    }

    /// How long a silent agent's background commands may run. It leaves time for the checks.
    pub fn patience(&self) -> Duration {
        const USUAL: Duration = Duration::from_secs(600);
        let left = self.spec.timeout.0.map(|limit| limit.saturating_sub(self.elapsed()) * 4 / 5);
        left.into_iter().chain(self.spec.idle_timeout.0).min().unwrap_or(USUAL)
    }

    pub fn take_steers(&mut self) -> Vec<String> {
        let text = |event| if let Payload::SteerRequested(steer) = event { Some(steer.text) } else { None };
        self.inbox.drain(..).filter_map(text).collect()
    }

    /// Starts the clock, unless the cycle was cancelled or priced out while it waited.
    pub fn start(&mut self, recorder: &mut Recorder<'_>) -> Result<(), Stop> {
        // It must know that it was not cancelled, so this look waits for the database.
        self.unread.extend(retry_while_offline(self.interrupted, || self.control.next_page(Duration::ZERO))?);
        self.read_control(recorder, false)?;
        self.started = Some(Instant::now());
        // One that was paused may have children already.
        if recorder.record.queued.links.owner().is_some() || !self.worked.is_zero() {
            self.family = self.started;
        }
        self.check(recorder)
    }

    /// Commits what is due, and fails if the cycle must stop.
    pub fn check(&mut self, recorder: &mut Recorder<'_>) -> Result<(), Stop> {
        if self.stopped.is_none() {
            self.stopped = self.look(recorder).err();
        }
        self.go_on()
    }

    /// Fails if an earlier [`Self::check`] did.
    pub fn go_on(&self) -> Result<(), Stop> {
        self.stopped.clone().map_or(Ok(()), Err)
    }

    fn look(&mut self, recorder: &mut Recorder<'_>) -> Result<(), Stop> {
        recorder.flush_due()?;
        if self.interrupted.load(Ordering::Relaxed) {
            return Err(Stop::Cancelled("an interrupt".to_owned()));
        }
        if self.started.is_some() && self.spec.timeout.passed(self.elapsed()) {
            return Err(timeout(&recorder.record).into());
        }
        let poll = if self.machine.timeline.shared().is_some() { SHARED_CONTROL_POLL } else { CONTROL_POLL };
        if self.polled.elapsed() >= poll {
            self.read_control(recorder, true)?;
            self.polled = Instant::now();
        }
        if self.family.is_some_and(|looked| looked.elapsed() >= FAMILY_POLL) {
            let overspent = none_if_offline(self.check_family(&recorder.record))?;
            self.family = Some(Instant::now());
            overspent.flatten().map_or(Ok(()), Err)?;
        }
        self.budgets.check(self.machine, recorder)
    }

    /// Whether the agent has a reason to be silent: a person or a child that it may be waiting for.
    pub fn excuses_silence(&self, record: &Record) -> bool {
        self.children_running || record.status() == Status::Waiting
    }

    fn check_family(&mut self, record: &Record) -> Result<Option<Failure>, Error> {
        let timeline = &self.machine.timeline;
        let mut unfinished = family::children(timeline, record.id)?;
        unfinished.retain(|child| has_finished(timeline, *child) == Ok(false));
        self.children_running = !unfinished.is_empty();
        self.dispatch.keep_going(&unfinished);
        overspent_family(self.machine, record)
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

    /// Takes new control events. Children are started only while `may_spawn`.
    pub fn read_control(&mut self, recorder: &mut Recorder<'_>, may_spawn: bool) -> Result<(), Stop> {
        let mut cancelled = None;
        self.unread.extend(none_if_offline(self.control.next_page(Duration::ZERO))?.unwrap_or_default());
        for mut event in std::mem::take(&mut self.unread) {
            if none_if_offline(self.act_on(&mut event, recorder, may_spawn, &mut cancelled))?.is_none() {
                self.unread.push(event);
            }
        }
        cancelled.map_or(Ok(()), Err)
    }

    fn act_on(
        &mut self,
        event: &mut Event,
        recorder: &mut Recorder<'_>,
        may_spawn: bool,
        cancelled: &mut Option<Stop>,
    ) -> Result<(), Error> {
        self.machine.timeline.restore(event)?;
        self.acted_on = self.acted_on.max(event.seq);
        match event.payload() {
            Some(Payload::CancelRequested(cancel)) => *cancelled = Some(Stop::Cancelled(cancel.by)),
            Some(Payload::DelegationRequested(asked)) if may_spawn && cancelled.is_none() => {
                recorder.flush()?;
                self.dispatch.spawn_child(&recorder.record, asked)?;
                self.family.get_or_insert_with(Instant::now);
            }
            Some(Payload::DelegationRequested(asked)) => {
                link_child(
                    &self.machine.timeline,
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
        Ok(())
    }
}

fn control_events(machine: &Machine, id: CycleId, after: Seq) -> Follower<'_> {
    let kinds = [
        ApprovalAnswered::KIND,
        QuestionAnswered::KIND,
        CancelRequested::KIND,
        SteerRequested::KIND,
        DelegationRequested::KIND,
    ];
    machine.timeline.follow(Query { after, ..Query::cycle(id).kinds(&kinds) })
}

fn timeout(record: &Record) -> Failure {
    let (id, reached) =
        (record.id.short(), format!("the cycle reached its time limit of {}", record.queued.spec.timeout));
    match (record.work.approvals.pending.first(), record.open_question()) {
        (Some(request), _) => Reason::Timeout.because(
            format!("{reached} while waiting for approval of: {}", one_line(&request.action, 200)),
            format!("Nobody answered. `spine continue {id} TEXT` goes on."),
        ),
        (None, Some(question)) => Reason::Timeout.because(
            format!("{reached} while waiting for an answer to: {}", one_line(&question.text, 200)),
            format!("Answer with `spine continue {id} TEXT`."),
        ),
        (None, None) => Reason::Timeout.because(reached, "Raise --timeout, or split the task."),
    }
}
