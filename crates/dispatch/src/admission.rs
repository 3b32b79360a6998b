//! Who has a turn on this host. A cycle has one for as long as its run folder exists and says what it needs, so a
//! lost cycle keeps its repository until recovery has listed its changes.

use std::{fs, path::Path};

use spine_core::{Context, CycleId, Result};
use spine_process::lock::Lock;
use spine_runner::{
    Home, Machine, RunFolder, holds,
    run_folder::{self, Liveness},
};
use spine_timeline::now;

use crate::{
    dependencies,
    needs::Needs,
    plan::{Limits, Obstacle, Running, Waiting, plan},
    queue::{Entry, Queue},
};

/// In a run folder: its [`Needs`] once it has its turn, and `null` until then.
const TURN_FILE: &str = "turn.json";

/// Held while turns are given out, and while a cycle moves between the queue and its run folder.
pub(crate) struct Admission<'a> {
    machine: &'a Machine,
    _lock: Lock,
}

pub(crate) enum Turn {
    Now,
    /// With the reason, unless only the dispatcher can tell.
    Later(Option<Obstacle>),
}

impl<'a> Admission<'a> {
    pub fn lock(machine: &'a Machine) -> Result<Self> {
        Ok(Self { machine, _lock: Lock::wait(&machine.home.locks().join("admission"))? })
    }

    pub fn running(&self) -> Result<Running> {
        let (Machine { home, timeline, .. }, mut running) = (self.machine, Running::new());
        for id in run_folder::all(home) {
            // Nothing here could close it, so it would hold its folder for ever.
            let liveness = run_folder::liveness(home, id);
            if liveness != Liveness::Alive && !run_folder::is_on(home, timeline, id) {
                continue;
            }
            let needs = match read_turn(home, id) {
                Some(turn) => turn,
                None => self.unrecorded_turn(id)?,
            };
            running.extend(needs.map(|needs| (id, Needs { paused: liveness == Liveness::Paused, ..needs })));
        }
        Ok(running)
    }

    /// The first release's runners write no such file, and may still be at work after an upgrade.
    fn unrecorded_turn(&self, id: CycleId) -> Result<Option<Needs>> {
        let record = match spine_cycles::record(&self.machine.timeline, id) {
            Err(error) if error.outage => return Err(error),
            Ok(record) if !record.queued.links.tapped && !record.awaits_worker() => record,
            _ => return Ok(None),
        };
        Ok(Needs::of(&self.machine.timeline, &record).ok())
    }

    pub fn give_turn(&self, id: CycleId, needs: &Needs) -> Result<()> {
        write_turn(&self.machine.home.run_folder(id), Some(needs))
    }
}

/// Gives a new cycle its turn if it can have it at once. It never overtakes one that is in the queue.
pub(crate) fn ask_for_turn(machine: &Machine, folder: &RunFolder, entry: &mut Entry) -> Result<Turn> {
    let after = dependencies::not_completed(&machine.timeline, &entry.after)?;
    let (mut waiting, limits) =
        (Waiting { after, ..Waiting::new(folder.id, entry.needs.clone()) }, limits(machine));
    // Somebody is waiting for this one, and may know that the limit is over.
    if !entry.attached {
        waiting.provider = entry.provider.clone();
        waiting.choose_agent(&limits.holds);
    }
    let admission = Admission::lock(machine)?;
    write_turn(&folder.path, None)?;
    let obstacle = plan(&[&waiting], &admission.running()?, &limits, now()).pop().flatten();
    if entry.attached && obstacle.is_none() {
        entry.provider = waiting.provider;
    }
    if obstacle.is_some() || !Queue::of(&machine.home, &machine.timeline).is_empty() {
        return Ok(Turn::Later(obstacle));
    }
    admission.give_turn(folder.id, &waiting.needs).map(|()| Turn::Now)
}

/// For a folder that is made before its cycle may ask for a turn.
pub(crate) fn withhold_turn(folder: &RunFolder) -> Result<()> {
    write_turn(&folder.path, None)
}

pub(crate) fn has_turn(home: &Home, id: CycleId) -> bool {
    matches!(read_turn(home, id), Some(Some(_)))
}

/// The agent that a cycle was given its turn for, which may be one of its fallbacks.
pub(crate) fn agent_of_turn(home: &Home, id: CycleId) -> Option<String> {
    Some(read_turn(home, id)??.agent)
}

pub(crate) fn limits(machine: &Machine) -> Limits {
    let by_agent =
        machine.agents.iter().filter_map(|(name, agent)| Some((name.clone(), agent.max_running?.get())));
    Limits {
        max_running: machine.cycles.max_running.get(),
        by_agent: by_agent.collect(),
        holds: holds::current(&machine.home, now()),
    }
}

fn read_turn(home: &Home, id: CycleId) -> Option<Option<Needs>> {
    serde_json::from_slice(&fs::read(home.run_folder(id).join(TURN_FILE)).ok()?).ok()
}

fn write_turn(folder: &Path, needs: Option<&Needs>) -> Result<()> {
    let write = || {
        let draft = folder.join("turn.draft");
        fs::write(&draft, serde_json::to_vec(&needs)?)?;
        fs::rename(draft, folder.join(TURN_FILE))
    };
    write().context(format_args!("cannot write to {}", folder.display()))
}
