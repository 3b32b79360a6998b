//! Holds every waiting cycle in one process, and starts each when [`plan`] says so.
//!
//! All that it knows is on disk or on the timeline, so it can be killed at any point, and another goes on.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::{Duration, Instant},
};

use spine_core::{
    CycleId, Error, Fact, Payload, Result, Seq, Status, Time,
    kinds::{CancelRequested, CycleFinished, CyclePaused, Notice, QuestionAnswered, SteerRequested},
    receipt::Work,
    text::one_line,
    waiting::{WaitKind, WaitingFor},
};
use spine_process::lock::Lock;
use spine_runner::{Machine, RunFolder, Stop, outcome::undelivered_steer, run_folder, run_folder::Liveness};
use spine_timeline::{Query, Timeline, now};

use crate::{
    admission::{self, Admission},
    dependencies, detached, outbox,
    plan::{Obstacle, Waiting, plan},
    queue::{self, Queue, Wakeups},
    recovery,
};

/// How often it looks at the timeline, and for runners that ended without waking it.
const TICK: Duration = Duration::from_millis(250);
/// How often it reads the queue's folder unasked, in case a submitter died before waking it.
const RESCAN_TIME: Duration = Duration::from_secs(10);
/// How many reasons for waiting are recorded in one step, so that a handoff never waits long behind them.
const NOTICES_AT_ONCE: usize = 100;

pub struct Dispatcher {
    queue: Queue,
    // Dropped before the lock, so that whoever finds no dispatcher is never turned away by one that is leaving.
    wakeups: Wakeups,
    _lock: Lock,
    cycles: BTreeMap<CycleId, Queued>,
    /// How far it has read the timeline.
    cursor: Seq,
    run_folders: Vec<CycleId>,
    /// `None` if the queue's folder must be read.
    scanned: Option<Instant>,
    must_plan: bool,
    /// When the first wait for a time is over.
    plan_at: Option<Time>,
}

struct Queued {
    waiting: Waiting,
    attached: bool,
    hold: Option<Hold>,
    /// Whether the timeline has `hold`.
    announced: bool,
    end: Option<End>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Hold {
    Obstacle(Obstacle),
    BrokenConfig,
}

/// Why a cycle leaves the queue without starting.
enum End {
    Stop(Stop),
    AlreadyFinished,
}

impl Dispatcher {
    /// `None` if this home has one already.
    pub fn start(machine: &Machine) -> Result<Option<Self>> {
        let queue = Queue::of(&machine.home, &machine.timeline);
        let Some(lock) = Lock::attempt(&queue.dispatcher_lock())? else { return Ok(None) };
        tracing::debug!("dispatching");
        Ok(Some(Self {
            wakeups: queue.listen(),
            queue,
            _lock: lock,
            cycles: BTreeMap::new(),
            cursor: Seq::default(),
            run_folders: Vec::new(),
            scanned: None,
            must_plan: true,
            plan_at: None,
        }))
    }

    pub fn config_changed(&mut self) {
        self.must_plan = true;
        for cycle in self.cycles.values_mut() {
            cycle.announced = false;
        }
    }

    /// Returns when there may be something to do. After a step that `failed`, it always pauses.
    pub fn sleep(&mut self, failed: bool) {
        let has_notices = self.cycles.values().any(|cycle| cycle.hold.is_some() && !cycle.announced);
        if self.wakeups.wait(if has_notices && !failed { Duration::ZERO } else { TICK }) {
            self.scanned = None;
        }
    }

    /// Does what is due. While the config has a `mistake`, nothing starts, since its runner could not read it.
    pub fn step(&mut self, machine: &Machine, mistake: Option<&Error>) -> Result<()> {
        if self.cycles.is_empty() && self.queue.is_empty() {
            self.scanned = Some(Instant::now());
            return Ok(());
        }
        self.read_timeline(&machine.timeline)?;
        if self.scanned.is_none_or(|scanned| scanned.elapsed() > RESCAN_TIME) || self.cycles.is_empty() {
            self.read_queue(&machine.timeline)?;
        }
        let run_folders = run_folder::all(&machine.home);
        if self.must_plan || self.plan_at.is_some_and(|time| time <= now()) || run_folders != self.run_folders
        {
            self.run_folders = run_folders;
            self.must_plan = true;
            self.end_cycles(machine)?;
            self.start_cycles(machine, mistake.is_some())?;
            self.must_plan = false;
            self.plan_at = self.cycles.values().filter_map(Queued::held_until).min();
        }
        self.announce(machine, mistake)
    }

    /// Takes in new cancellations and outcomes.
    fn read_timeline(&mut self, timeline: &Timeline) -> Result<()> {
        let head = timeline.head()?;
        // A database that failed over to a standby may have lost its last events, and will use their `seq` again.
        if head < self.cursor {
            self.cycles.clear();
        }
        if head > self.cursor && !self.cycles.is_empty() {
            let news = Query { after: self.cursor, until: Some(head), ..Query::default() };
            let mut outcomes = HashMap::new();
            for event in timeline.read(&news.kinds(&[
                CancelRequested::KIND,
                CycleFinished::KIND,
                QuestionAnswered::KIND,
            ]))? {
                let Some(id) = event.cycle() else { continue };
                if event.kind == CycleFinished::KIND {
                    outcomes.insert(id, CycleFinished::outcome_in(&event.data).0);
                }
                if let Some(cycle) = self.cycles.get_mut(&id) {
                    cycle.note(&event);
                    cycle.look_for_answers(timeline)?;
                    self.must_plan = true;
                }
            }
            self.note_outcomes(outcomes);
        }
        self.cursor = head;
        Ok(())
    }

    /// A cycle is younger than those it waits for, so one pass in order carries a failure down a whole chain.
    fn note_outcomes(&mut self, mut outcomes: HashMap<CycleId, Status>) {
        if outcomes.is_empty() {
            return;
        }
        for (id, cycle) in &mut self.cycles {
            let after = &mut cycle.waiting.after;
            let before = after.len();
            after.retain(|earlier| outcomes.get(earlier) != Some(&Status::Completed));
            self.must_plan |= after.len() < before;
            let failed = after.iter().find_map(|earlier| Some((*earlier, *outcomes.get(earlier)?)));
            if let (Some((earlier, status)), None) = (failed, &cycle.end) {
                cycle.end = Some(End::Stop(dependencies::failure(earlier, status).into()));
                outcomes.insert(*id, Status::Failed);
                self.must_plan = true;
            }
        }
    }

    fn read_queue(&mut self, timeline: &Timeline) -> Result<()> {
        let ids: HashSet<CycleId> = self.queue.ids().collect();
        self.cycles.retain(|id, _| ids.contains(id));
        self.must_plan = true;
        for id in ids {
            if !self.cycles.contains_key(&id)
                && let Some(cycle) = Queued::load(&self.queue, timeline, id)?
            {
                self.cycles.insert(id, cycle);
            }
        }
        self.scanned = Some(Instant::now());
        Ok(())
    }

    /// Records the outcomes of those that will never start, in one commit.
    fn end_cycles(&mut self, machine: &Machine) -> Result<()> {
        let (mut ended, mut outcomes, mut paused) = (Vec::new(), Vec::new(), Vec::new());
        for (id, cycle) in &self.cycles {
            let Some(end) = &cycle.end else { continue };
            // It has work, which recovery lists and keeps.
            if !cycle.attached
                && machine.home.run_folder(*id).exists()
                && spine_cycles::has_event(&machine.timeline, *id, CyclePaused::KIND)?
            {
                paused.push(*id);
                ended.push(*id);
                continue;
            }
            // An attached cycle's deliveries are in the outbox already.
            if !cycle.attached
                && let Ok(task) = queue::read_task(&self.queue.file(*id))
            {
                outbox::enqueue(&machine.home, *id, &task.deliveries, Some(&task.environment))?;
            }
            if let End::Stop(stop) = end {
                let work = Work { warnings: undelivered_steers(&machine.timeline, *id)?, ..Work::default() };
                outcomes.push(Fact::once(*id, "", now(), &stop.clone().into_outcome(work).into()));
            }
            ended.push(*id);
        }
        if ended.is_empty() {
            return Ok(());
        }
        tracing::info!(cycles = outcomes.len(), "ending cycles that will not start");
        machine.timeline.append(outcomes)?;
        for id in ended {
            self.queue.remove(id)?;
            self.cycles.remove(&id);
        }
        for id in paused {
            // If its runner has yet to let go, the next recovery pass finds it.
            if let Some(folder) = RunFolder::take_over(&machine.home, id)? {
                recovery::recover(machine, folder)?;
            }
        }
        // If this fails, recovery starts them.
        outbox::start_due(machine).ok();
        Ok(())
    }

    fn start_cycles(&mut self, machine: &Machine, config_is_broken: bool) -> Result<()> {
        let admission = Admission::lock(machine)?;
        let running = admission.running()?;
        for id in running.keys() {
            // An earlier dispatcher was killed just after giving it its turn.
            if self.cycles.get(id).is_some_and(|cycle| cycle.attached) {
                self.queue.remove(*id)?;
                self.cycles.remove(id);
            }
        }
        let limits = admission::limits(machine);
        for cycle in self.cycles.values_mut() {
            cycle.waiting.choose_agent(&limits.holds);
        }
        let waiting: Vec<&Waiting> = self.cycles.values().map(|cycle| &cycle.waiting).collect();
        let (obstacles, mut starting) = (plan(&waiting, &running, &limits, now()), Vec::new());
        for ((id, cycle), obstacle) in self.cycles.iter_mut().zip(obstacles) {
            let hold = match obstacle {
                None if config_is_broken && !cycle.attached => Some(Hold::BrokenConfig),
                obstacle => obstacle.map(Hold::Obstacle),
            };
            cycle.announced &= cycle.hold == hold;
            cycle.hold = hold;
            // One whose runner is still there, or is lost, is on its way back to the queue.
            if hold.is_none()
                && (cycle.attached
                    || matches!(
                        run_folder::liveness(&machine.home, *id),
                        Liveness::Missing | Liveness::Paused
                    ))
            {
                starting.push(*id);
            }
        }
        let mut folders = Vec::new();
        for id in starting {
            // If this fails, it is read from the queue again. Those that already have a folder are left to recovery.
            let Some(cycle) = self.cycles.remove(&id) else { continue };
            let scanned = self.scanned.take();
            folders.extend(self.give_turn(machine, &admission, &cycle)?);
            self.scanned = scanned;
        }
        drop(admission);
        for folder in folders {
            detached::start_runner(&machine.home, folder);
        }
        Ok(())
    }

    /// Returns the folder of a cycle that needs a runner.
    fn give_turn(
        &self,
        machine: &Machine,
        admission: &Admission<'_>,
        cycle: &Queued,
    ) -> Result<Option<RunFolder>> {
        let Waiting { id, needs, .. } = &cycle.waiting;
        tracing::info!(cycle = %id, "its turn has come");
        if cycle.attached {
            if machine.home.run_folder(*id).exists() {
                admission.give_turn(*id, needs)?;
            }
            return self.queue.remove(*id).map(|()| None);
        }
        let folder = RunFolder::create(&machine.home, &machine.timeline, *id)?;
        admission.give_turn(*id, needs)?;
        let moved = std::fs::rename(self.queue.file(*id), folder.task_file());
        spine_core::Context::context(moved, "cannot take a cycle from the queue")?;
        Ok(Some(folder))
    }

    /// Records why each cycle waits, when that has changed.
    fn announce(&mut self, machine: &Machine, mistake: Option<&Error>) -> Result<()> {
        let (limits, mut notices, mut done) = (admission::limits(machine), Vec::new(), Vec::new());
        let due = self.cycles.iter_mut().filter(|(_, cycle)| cycle.hold.is_some() && !cycle.announced);
        for (id, cycle) in due.take(NOTICES_AT_ONCE) {
            let why = match cycle.hold {
                Some(Hold::Obstacle(obstacle)) => obstacle.describe(&cycle.waiting.needs, &limits),
                _ => {
                    let mistake = one_line(&mistake.map(Error::sentences).unwrap_or_default(), 400);
                    WaitingFor::new(WaitKind::Config, format!("the config must be mended first: {mistake}"))
                }
            };
            if last_reason(&machine.timeline, *id)?.as_ref() != Some(&why) {
                let at = now();
                notices.push(Fact::once(*id, &format!("waiting {at}"), at, &Notice::from(why).into()));
            }
            done.push(cycle);
        }
        machine.timeline.append(notices)?;
        for cycle in done {
            cycle.announced = true;
        }
        Ok(())
    }
}

impl Queued {
    /// `None` if its file has just gone.
    fn load(queue: &Queue, timeline: &Timeline, id: CycleId) -> Result<Option<Self>> {
        let (entry, end) = match queue::read_entry(&queue.file(id)) {
            Ok(entry) => (entry, None),
            Err(_) if !queue.holds(id) => return Ok(None),
            Err(error) => (
                Default::default(),
                Some(error.hint(format!("Run it again with `spine retry {}`.", id.short())).into()),
            ),
        };
        let after = dependencies::not_completed(timeline, &entry.after)?;
        let failed = dependencies::first_failed(timeline, &after)?;
        let end = end.or(failed.map(|(earlier, status)| dependencies::failure(earlier, status).into()));
        let waiting = Waiting {
            id,
            needs: entry.needs,
            after,
            not_before: entry.not_before,
            provider: entry.provider,
            awaits_answer: entry.awaits_answer,
        };
        let mut cycle =
            Self { waiting, attached: entry.attached, hold: None, announced: false, end: end.map(End::Stop) };
        for event in timeline.read(&Query::cycle(id).kinds(&[CancelRequested::KIND, CycleFinished::KIND]))? {
            cycle.note(&event);
        }
        cycle.look_for_answers(timeline)?;
        Ok(Some(cycle))
    }

    fn look_for_answers(&mut self, timeline: &Timeline) -> Result<()> {
        if self.waiting.awaits_answer {
            self.waiting.awaits_answer =
                spine_cycles::record(timeline, self.waiting.id)?.open_question().is_some();
        }
        Ok(())
    }

    fn held_until(&self) -> Option<Time> {
        match self.hold? {
            Hold::Obstacle(Obstacle::Time) => self.waiting.not_before,
            Hold::Obstacle(Obstacle::Provider(_, until)) => Some(until),
            _ => None,
        }
    }

    fn note(&mut self, event: &Fact) {
        match event.payload() {
            Some(Payload::CycleFinished(_)) => self.end = Some(End::AlreadyFinished),
            Some(Payload::CancelRequested(cancel)) if !matches!(self.end, Some(End::AlreadyFinished)) => {
                self.end = Some(End::Stop(Stop::Cancelled(cancel.by)));
            }
            _ => {}
        }
    }
}

fn undelivered_steers(timeline: &Timeline, id: CycleId) -> Result<Vec<String>> {
    let steers = timeline.read(&Query::cycle(id).kinds(&[SteerRequested::KIND]))?;
    Ok(steers.iter().filter_map(|event| Some(undelivered_steer(event.data.get("text")?.as_str()?))).collect())
}

fn last_reason(timeline: &Timeline, id: CycleId) -> Result<Option<WaitingFor>> {
    let latest = timeline.read(&Query::cycle(id).kinds(&[Notice::KIND]).newest(1))?;
    Ok(match latest.first().and_then(|event| event.payload()) {
        Some(Payload::Notice(notice)) => notice.waiting_for,
        _ => None,
    })
}
