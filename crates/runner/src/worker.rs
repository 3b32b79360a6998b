//! Takes the cycles that are sent to this host or its labels, and gives each a runner of its own.

use std::{
    collections::VecDeque,
    fs::File,
    io::{Read, Write},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use spine_core::{
    Context, CycleId, Error, EventId, Fact, Failure, Links, Payload, Reason, Request, Result, Seq, Time,
    fold::Record,
    kinds::{CycleAssigned, CycleQueued, WorkerHeartbeat, WorkerJoined, trace_of_host},
    offer::Offer,
};
use spine_timeline::now;

use crate::{
    Host, WorkerConfig,
    cycle::new_id,
    outage::{AT_ONCE, if_reached},
    recorder::Recorder,
    run_folder::RunFolder,
};

/// Workers look, and do not listen: PostgreSQL wakes every listener at every commit.
const POLL: Duration = Duration::from_millis(250);
/// While cycles are waiting for a place here, which needs no query to see.
const BUSY_POLL: Duration = Duration::from_millis(25);
const RECOVER_TIME: Duration = Duration::from_secs(2);
const USUAL_HEARTBEAT_SECONDS: u64 = 30;

pub enum WorkerNews<'a> {
    Took(&'a Record),
    Refused(&'a Record, &'a Error),
    /// It will try again.
    Trouble(&'a Error),
    Recovered,
}

pub struct Worker<'a> {
    host: &'a Host,
    /// Its next heartbeat.
    pub beat: WorkerHeartbeat,
    /// Held, so that a home has one worker.
    _instance: File,
    /// How far it has looked for cycles.
    looked: Seq,
    /// Oldest first, each with whether this host may have claimed it before.
    waiting: VecDeque<(CycleId, bool)>,
}

impl Host {
    /// Checks the config, and announces this host.
    pub fn join(&self, config: &WorkerConfig) -> Result<Worker<'_>> {
        let (offer, (file, instance)) = (self.offer(config)?, self.instance()?);
        // Or its first long output would be the one to find out.
        self.timeline.try_blobs()?;
        let beat = WorkerHeartbeat {
            host: self.name.clone(),
            instance,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            interval_s: config.heartbeat_seconds.map_or(USUAL_HEARTBEAT_SECONDS, Into::into),
            running: 0,
            max_running: self.policy.max_running.get(),
            stopped: false,
            offer,
            trouble: None,
        };
        let mut worker =
            Worker { host: self, beat, _instance: file, looked: Seq(0), waiting: VecDeque::new() };
        worker.announce(Time::from_micros(0), WorkerJoined { host: self.name.clone() }.into())?;
        worker.send_heartbeat().map(|()| worker)
    }

    /// This home's lasting name for itself, under a lock.
    fn instance(&self) -> Result<(File, String)> {
        let (path, mut name) = (self.home.data.join("worker.lock"), String::new());
        let unusable = format!("cannot use {}", path.display());
        let mut file = File::options().read(true).append(true).create(true).open(&path).context(&unusable)?;
        file.try_lock().map_err(|_| {
            Error::new("another worker is running in this home")
                .hint("One is enough: it runs up to max_running cycles.")
        })?;
        if file.read_to_string(&mut name).context(&unusable)? == 0 {
            name = new_id().to_string();
            file.write_all(name.as_bytes()).context(&unusable)?;
        }
        Ok((file, name))
    }
}

impl Worker<'_> {
    /// Works until `interrupted` is set. Cycles that it has taken go on without it.
    pub fn run(mut self, interrupted: &AtomicBool, mut tell: impl FnMut(WorkerNews<'_>)) -> Result<()> {
        let (mut beaten, mut recovered, mut polled) = (Instant::now(), None, None);
        let mut trouble: Option<Error> = None;
        let due = |last: Option<Instant>, every| last.is_none_or(|last: Instant| last.elapsed() >= every);
        while !interrupted.load(Ordering::Relaxed) {
            // Each part goes on whatever becomes of the others.
            let mut done = Vec::new();
            if beaten.elapsed().as_secs() >= self.beat.interval_s {
                done.push(self.send_heartbeat().map(|()| beaten = Instant::now()));
            }
            let whole = due(recovered, RECOVER_TIME);
            if whole {
                done.push(self.host.recover());
                recovered = Some(Instant::now());
            }
            if due(polled, POLL) {
                done.push(self.look());
                polled = Some(Instant::now());
            }
            done.push(self.take_waiting(&mut tell));
            match done.into_iter().find_map(Result::err) {
                Some(error) => {
                    if trouble.as_ref() != Some(&error) {
                        tell(WorkerNews::Trouble(trouble.insert(error)));
                    }
                    thread::sleep(2 * POLL);
                }
                None if whole && trouble.take().is_some() => tell(WorkerNews::Recovered),
                None => thread::sleep(if self.waiting.is_empty() { POLL } else { BUSY_POLL }),
            }
        }
        self.beat.stopped = true;
        if_reached(self.send_heartbeat()).map(drop)
    }

    fn send_heartbeat(&mut self) -> Result<()> {
        let name = &self.host.name;
        if self
            .host
            .worker(name)?
            .is_some_and(|other| !other.silent && other.beat.instance != self.beat.instance)
        {
            return Err(Error::new(format!("another machine's worker is already named {name}"))
                .hint("Give each its own role, or its own `name` under [worker]. One that has died gives way after three heartbeats."));
        }
        self.beat.running = RunFolder::all(&self.host.home).len();
        self.announce(now(), self.beat.clone().into())
    }

    /// Once for each `key`.
    fn announce(&self, key: Time, payload: Payload) -> Result<()> {
        let (name, at) = (&self.host.name, now());
        let id =
            EventId::derive(key, &[payload.kind().as_bytes(), name.as_bytes(), &key.micros().to_be_bytes()]);
        self.host
            .timeline
            .claim(Fact { trace_id: Some(trace_of_host(name)), ..Fact::apart(id, at, &payload) })
            .map(drop)
    }

    fn look(&mut self) -> Result<()> {
        let head = self.host.timeline.head()?;
        // A database that failed over to a standby may have lost its last events, and will use their `seq` again.
        let from = if head < self.looked { Seq(0) } else { self.looked };
        if head > from {
            let is_mine = |on: &String| *on == self.host.name || self.beat.offer.labels.contains(on);
            let sent = self.host.timeline.sent(Seq(from.0 + 1)..=head)?;
            self.waiting
                .extend(sent.into_iter().filter(|(_, on)| is_mine(on)).map(|(id, _)| (id, from == Seq(0))));
        }
        self.looked = head;
        Ok(())
    }

    /// For a short while at most, so that heartbeats keep their time.
    fn take_waiting(&mut self, tell: &mut impl FnMut(WorkerNews<'_>)) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < POLL && RunFolder::all(&self.host.home).len() < self.beat.max_running {
            let Some((id, maybe_mine)) = self.waiting.pop_front() else { break };
            self.consider(id, maybe_mine, tell).inspect_err(|error| match error.outage {
                true => self.waiting.push_front((id, true)),
                false => self.waiting.push_back((id, true)),
            })?;
        }
        Ok(())
    }

    fn consider(&self, id: CycleId, maybe_mine: bool, tell: &mut impl FnMut(WorkerNews<'_>)) -> Result<()> {
        let (host, offer) = (self.host, &self.beat.offer);
        let record = host.record(id)?;
        match record.queued.links.request.as_deref().filter(|_| record.awaits_worker()) {
            // Another worker with that label may be willing.
            Some(asked) if record.queued.host != host.name && offer.refusal(asked).is_some() => Ok(()),
            Some(asked) => host.take(offer, &record, asked, tell),
            // Claimed here, and its folder is gone with a disk or a container.
            None if maybe_mine && record.queued.host == host.name && !host.is_under_way_here(id) => {
                host.close_lost(id, None)
            }
            None => Ok(()),
        }
    }
}

impl Host {
    /// The folder and the task are on disk before the claim, so whatever fails after it, the next command here
    /// can tell whether this host won, and go on.
    fn take(
        &self,
        offer: &Offer,
        sent: &Record,
        asked: &Request,
        tell: &mut impl FnMut(WorkerNews<'_>),
    ) -> Result<()> {
        let (id, accepted) = (sent.id, self.accept(offer, sent, asked));
        let queued = match &accepted {
            Ok(task) => task.queued.clone(),
            Err(error) if error.outage => return Err(error.clone()),
            Err(_) => {
                let links = Links { request: None, ..sent.queued.links.clone() };
                CycleQueued { links, host: self.name.clone(), ..sent.queued.clone() }
            }
        };
        let (folder, record) =
            (RunFolder::create(self, id)?, Record::new(id, sent.queued_at, queued.clone()));
        if let Ok(task) = &accepted {
            folder.save_task(&queued)?;
            self.post(id, &task.deliveries)?;
        }
        if !self.timeline.claim(Fact::once(
            id,
            "",
            now(),
            &CycleAssigned { queued, queued_at: sent.queued_at }.into(),
        ))? {
            // The winner may be an earlier claim of this host's, whose answer was lost.
            return self.take_over(id, folder);
        }
        match accepted {
            Ok(_) => {
                tell(WorkerNews::Took(&record));
                self.start_runner(id, folder)
            }
            Err(error) => {
                tell(WorkerNews::Refused(&record, &error));
                let error = error.about(format_args!("{} did not run it", self.name));
                let failure = Failure { reason: Reason::Refused, error };
                self.conclude(Recorder::taking_over(&self.timeline, record), Err(failure.into()), &AT_ONCE)?;
                self.let_go(folder);
                Ok(())
            }
        }
    }
}
