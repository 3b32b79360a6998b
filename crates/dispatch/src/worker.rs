//! Takes the cycles that are sent to this host or its labels, and puts each in this host's queue.

use std::{
    collections::VecDeque,
    fs::File,
    io::{Read, Write},
    time::{Duration, Instant},
};

use spine_core::{
    Context, CycleId, Error, EventId, Fact, Links, Payload, Reason, Request, Result, Seq, Time,
    fold::Record,
    kinds::{CycleAssigned, CycleQueued, WorkerHeartbeat, WorkerJoined, trace_of_host},
    offer::Offer,
    target::Target,
    text::one_line,
};
use spine_cycles::{has_finished, workers};
use spine_runner::{Machine, RunFolder, outcome::end_unstarted, run_folder};
use spine_timeline::{now, offline::none_if_offline};

use crate::{
    admission::{Turn, ask_for_turn, withhold_turn},
    dependencies, outbox,
    queue::{self, Queue, SavedTask},
    record::{detach, entry_for},
    recovery,
    worker_policy::{WorkerConfig, accept, features, offer},
};

/// Workers look, and do not listen: PostgreSQL wakes every listener at every commit.
const POLL: Duration = Duration::from_millis(250);
/// While cycles are waiting for a place here, which needs no query to see.
const BUSY_POLL: Duration = Duration::from_millis(25);
/// How often sent cycles that wait for others are looked at again.
const DEPENDENCY_POLL: Duration = Duration::from_secs(1);
const USUAL_HEARTBEAT_SECONDS: u64 = 30;

pub enum WorkerNews<'a> {
    Took(&'a Record),
    Refused(&'a Record, &'a Error),
    Recovered,
}

pub struct Worker {
    /// Its next heartbeat.
    pub beat: WorkerHeartbeat,
    /// Held, so that a home has one worker.
    _instance: File,
    /// `None` if a heartbeat is due at once.
    last_beat: Option<Instant>,
    last_poll: Option<Instant>,
    /// How far it has looked for cycles.
    looked: Seq,
    /// Oldest first.
    waiting: VecDeque<Sent>,
    /// Those that wait for other cycles. They stay unclaimed, so that whichever worker is free by then takes them.
    blocked: Vec<(Sent, CycleId)>,
    blocked_since: Instant,
}

#[derive(Clone, Copy)]
struct Sent {
    id: CycleId,
    /// This host may have claimed it before.
    maybe_mine: bool,
}

impl Worker {
    /// Checks the config, and announces this host.
    pub fn join(machine: &Machine, config: &WorkerConfig) -> Result<Self> {
        let (offer, (file, instance)) = (offer(machine, config)?, instance(machine)?);
        // Or its first long output would be the one to find out.
        machine.timeline.try_blobs()?;
        let beat = WorkerHeartbeat {
            host: machine.name.clone(),
            instance,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            interval_s: config.heartbeat_seconds.map_or(USUAL_HEARTBEAT_SECONDS, Into::into),
            running: 0,
            max_running: machine.cycles.max_running.get(),
            stopped: false,
            offer,
            trouble: None,
        };
        let mut worker = Self {
            beat,
            _instance: file,
            last_beat: None,
            last_poll: None,
            looked: Seq(0),
            waiting: VecDeque::new(),
            blocked: Vec::new(),
            blocked_since: Instant::now(),
        };
        announce(machine, Time::from_micros(0), WorkerJoined { host: machine.name.clone() }.into())?;
        worker.send_heartbeat(machine).map(|()| worker)
    }

    /// Follows an edit of the config. While that has a mistake, it takes no cycle, and its heartbeats say why.
    pub fn reconfigure(&mut self, machine: &Machine, config: Result<&WorkerConfig>) -> Result<()> {
        let offered = config.and_then(|config| {
            if machine.name != self.beat.host {
                return Err(Error::new("the config gives this worker another name").hint("Restart it."));
            }
            Ok((offer(machine, config)?, config.heartbeat_seconds))
        });
        let trouble = offered.as_ref().err().map(|error| one_line(&error.sentences(), 400));
        if trouble.is_none() || trouble != self.beat.trouble {
            (self.beat.trouble, self.last_beat) = (trouble, None);
        }
        let (offer, heartbeat_seconds) = offered?;
        self.beat.interval_s = heartbeat_seconds.map_or(USUAL_HEARTBEAT_SECONDS, Into::into);
        self.beat.max_running = machine.cycles.max_running.get();
        self.set_offer(offer);
        Ok(())
    }

    /// With another offer, it looks again at what it had passed over.
    fn set_offer(&mut self, offer: Offer) {
        if offer != self.beat.offer {
            (self.beat.offer, self.looked) = (offer, Seq(0));
            self.waiting.clear();
            self.blocked.clear();
        }
    }

    /// Does what is due. Each part goes on whatever becomes of the others.
    pub fn step(&mut self, machine: &Machine, tell: &mut impl FnMut(WorkerNews<'_>)) -> Result<()> {
        let is_due = |last: Option<Instant>, every| last.is_none_or(|last| last.elapsed() >= every);
        let mut results = Vec::new();
        if is_due(self.last_beat, Duration::from_secs(self.beat.interval_s)) {
            results.push(self.send_heartbeat(machine));
        }
        if self.beat.trouble.is_none() {
            if is_due(self.last_poll, POLL) {
                self.last_poll = Some(Instant::now());
                results.push(self.look(machine));
            }
            results.push(self.take_waiting(machine, tell));
        }
        results.into_iter().collect()
    }

    /// How long to sleep before the next step.
    pub fn pause(&self) -> Duration {
        if self.waiting.is_empty() || self.beat.trouble.is_some() { POLL } else { BUSY_POLL }
    }

    /// Cycles that it has taken go on without it.
    pub fn leave(mut self, machine: &Machine) -> Result<()> {
        self.beat.stopped = true;
        none_if_offline(self.send_heartbeat(machine)).map(drop)
    }

    fn send_heartbeat(&mut self, machine: &Machine) -> Result<()> {
        let name = &self.beat.host;
        let namesake = workers::worker(&machine.timeline, name)?;
        if namesake.is_some_and(|other| !other.silent && other.beat.instance != self.beat.instance) {
            return Err(Error::new(format!("another machine's worker is already named {name}"))
                .hint("Give each its own role, or its own `name` under [worker]. One that has died gives way after three heartbeats."));
        }
        // The database may have been upgraded since.
        self.set_offer(Offer { features: features(machine)?, ..self.beat.offer.clone() });
        self.beat.running = load(machine, usize::MAX);
        announce(machine, now(), self.beat.clone().into())?;
        self.last_beat = Some(Instant::now());
        Ok(())
    }

    fn look(&mut self, machine: &Machine) -> Result<()> {
        let head = machine.timeline.head()?;
        // A database that failed over to a standby may have lost its last events, and will use their `seq` again.
        let from = if head < self.looked { Seq(0) } else { self.looked };
        if head > from {
            let WorkerHeartbeat { host, offer, .. } = &self.beat;
            for (id, on) in machine.timeline.sent(Seq(from.0 + 1)..=head)? {
                let Target { name, features } = Target::parse(&on);
                let is_named = name == host || offer.labels.iter().any(|label| label == name);
                if is_named && features.iter().all(|feature| offer.has(feature)) {
                    self.waiting.push_back(Sent { id, maybe_mine: from == Seq(0) });
                }
            }
        }
        self.looked = head;
        if self.blocked_since.elapsed() >= DEPENDENCY_POLL {
            self.unblock(machine)?;
        }
        Ok(())
    }

    fn unblock(&mut self, machine: &Machine) -> Result<()> {
        self.blocked_since = Instant::now();
        for index in (0..self.blocked.len()).rev() {
            let (sent, earlier) = self.blocked[index];
            if has_finished(&machine.timeline, earlier)? {
                self.blocked.remove(index);
                self.waiting.insert(self.waiting.partition_point(|other| other.id < sent.id), sent);
            }
        }
        Ok(())
    }

    /// For a short while at most, so that heartbeats keep their time.
    fn take_waiting(&mut self, machine: &Machine, tell: &mut impl FnMut(WorkerNews<'_>)) -> Result<()> {
        let (started, most) = (Instant::now(), self.beat.max_running);
        while started.elapsed() < POLL
            && !self.waiting.is_empty()
            && load(machine, most) < most
            && let Some(sent) = self.waiting.pop_front()
        {
            if let Err(error) = self.consider(machine, sent, tell) {
                let again = Sent { maybe_mine: true, ..sent };
                if error.outage {
                    self.waiting.push_front(again)
                } else {
                    self.waiting.push_back(again)
                }
                return Err(error);
            }
        }
        Ok(())
    }

    fn consider(
        &mut self,
        machine: &Machine,
        sent: Sent,
        tell: &mut impl FnMut(WorkerNews<'_>),
    ) -> Result<()> {
        let (timeline, offer) = (&machine.timeline, &self.beat.offer);
        let record = spine_cycles::record(timeline, sent.id)?;
        let is_for_this_host = record.queued.host == machine.name;
        let (Some(asked), true) = (record.queued.links.request.as_deref(), record.awaits_worker()) else {
            // Claimed here, and its folder may be gone with a disk or a container.
            return if sent.maybe_mine && is_for_this_host {
                recovery::close_if_gone(machine, sent.id)
            } else {
                Ok(())
            };
        };
        // Another worker with that label may be willing.
        if !is_for_this_host && offer.refusal(asked).is_some() {
            return Ok(());
        }
        let after = dependencies::not_completed(timeline, &record.queued.spec.after)?;
        if let (Some(earlier), None) = (after.first(), dependencies::first_failed(timeline, &after)?) {
            self.blocked.push((sent, *earlier));
            return Ok(());
        }
        take(machine, offer, &record, asked, tell)
    }
}

/// How many cycles this host has, waiting or at work. It stops counting the queue at `enough`.
fn load(machine: &Machine, enough: usize) -> usize {
    run_folder::all(&machine.home).len()
        + Queue::of(&machine.home, &machine.timeline).ids().take(enough).count()
}

/// The folder and the task are on disk before the claim, so whatever fails after it, recovery can tell whether this
/// host won, and go on.
fn take(
    machine: &Machine,
    offer: &Offer,
    sent: &Record,
    asked: &Request,
    tell: &mut impl FnMut(WorkerNews<'_>),
) -> Result<()> {
    let (Machine { home, timeline, .. }, id) = (machine, sent.id);
    let accepted = accept(machine, offer, sent, asked).and_then(|task| {
        let entry = entry_for(machine, &Record::new(id, sent.queued_at, task.queued.clone()), false)?;
        Ok((task, entry))
    });
    let queued = match &accepted {
        Ok((task, _)) => task.queued.clone(),
        Err(error) if error.outage => return Err(error.clone()),
        Err(_) => {
            let links = Links { request: None, ..sent.queued.links.clone() };
            CycleQueued { links, host: machine.name.clone(), ..sent.queued.clone() }
        }
    };
    let (folder, record) =
        (RunFolder::create(home, timeline, id)?, Record::new(id, sent.queued_at, queued.clone()));
    withhold_turn(&folder)?;
    if let Ok((task, entry)) = &accepted {
        let (queued, deliveries) = (queued.clone(), task.deliveries.clone());
        let saved = SavedTask { queued, deliveries, environment: queue::environment(timeline) };
        queue::write(&folder.task_file(), entry, Some(&saved))?;
    }
    if !timeline.claim(Fact::once(
        id,
        "",
        now(),
        &CycleAssigned { queued, queued_at: sent.queued_at }.into(),
    ))? {
        // The winner may be an earlier claim of this host's, whose answer was lost.
        recovery::recover(machine, folder)?;
        return outbox::start_due(machine);
    }
    match accepted {
        Ok((_, mut entry)) => {
            tell(WorkerNews::Took(&record));
            let turn = ask_for_turn(machine, &folder, &mut entry)?;
            detach(machine, folder, matches!(turn, Turn::Now))
        }
        Err(error) => {
            tell(WorkerNews::Refused(&record, &error));
            let error = error.about(format_args!("{} did not run it", machine.name));
            end_unstarted(timeline, record, Reason::Refused.failure(error).into())?;
            folder.remove();
            Ok(())
        }
    }
}

/// This home's lasting name for itself, under a lock.
fn instance(machine: &Machine) -> Result<(File, String)> {
    let (path, mut name) = (machine.home.data.join("worker.lock"), String::new());
    let unusable = format!("cannot use {}", path.display());
    let mut file = File::options().read(true).append(true).create(true).open(&path).context(&unusable)?;
    file.try_lock().map_err(|_| {
        Error::new("another worker is running in this home")
            .hint("One is enough: it runs up to max_running cycles.")
    })?;
    if file.read_to_string(&mut name).context(&unusable)? == 0 {
        name = machine.new_cycle_id().to_string();
        file.write_all(name.as_bytes()).context(&unusable)?;
    }
    Ok((file, name))
}

/// Once for each `key`.
fn announce(machine: &Machine, key: Time, payload: Payload) -> Result<()> {
    let name = &machine.name;
    let id = EventId::derive(key, &[payload.kind().as_bytes(), name.as_bytes(), &key.micros().to_be_bytes()]);
    machine.timeline.claim(Fact::apart(id, now(), &payload).on(trace_of_host(name))).map(drop)
}
