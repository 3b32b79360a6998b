//! A cycle that its submitter's own process runs, or waits for on a worker.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use spine_core::{CycleId, Error, Result};
use spine_cycles::has_finished;
use spine_runner::{Machine, Stop, outcome::end_unstarted};
use spine_timeline::offline::retry_while_offline;

use crate::{
    admission::has_turn,
    control,
    queue::{self, Queue},
    record::Recorded,
    run::{release, run},
    start_dispatcher::{if_cycles_are_unowned, wake_or_start},
};

const TURN_POLL: Duration = Duration::from_millis(20);
/// How often it makes sure that there is still a dispatcher to give it its turn.
const DISPATCHER_POLL: Duration = Duration::from_secs(1);
const WORKER_POLL: Duration = Duration::from_millis(200);
const INTERRUPT: &str = "an interrupt";

pub struct Attached<'a> {
    machine: &'a Machine,
    id: CycleId,
    /// `None` if it was sent to a worker.
    local: Option<Box<Recorded>>,
}

impl<'a> Attached<'a> {
    pub(crate) fn local(machine: &'a Machine, recorded: Recorded) -> Self {
        Self { machine, id: recorded.record.id, local: Some(recorded.into()) }
    }

    pub(crate) fn remote(machine: &'a Machine, id: CycleId) -> Self {
        Self { machine, id, local: None }
    }

    /// Returns once the cycle has finished. Setting `interrupted` cancels it.
    pub fn run(self, interrupted: &AtomicBool) -> Result<()> {
        let Self { machine, id, local } = self;
        let Some(local) = local else { return await_outcome(machine, id, interrupted) };
        if !local.has_turn
            && let Err(stop) = await_turn(machine, &local, interrupted)
        {
            // The dispatcher may have ended it already, and then this changes nothing.
            if !retry_while_offline(interrupted, || has_finished(&machine.timeline, id))? {
                end_unstarted(&machine.timeline, local.record, stop)?;
            }
            Queue::of(&machine.home, &machine.timeline).remove(id)?;
            release(machine, local.folder);
            return Ok(());
        }
        run(machine, local.record, local.folder, interrupted)?;
        // A cycle that has paused goes on in a runner of its own.
        if retry_while_offline(interrupted, || has_finished(&machine.timeline, id))? {
            Ok(())
        } else {
            await_outcome(machine, id, interrupted)
        }
    }
}

fn await_turn(machine: &Machine, cycle: &Recorded, interrupted: &AtomicBool) -> Result<(), Stop> {
    let (queue, id) = (Queue::of(&machine.home, &machine.timeline), cycle.record.id);
    let draft = cycle.folder.path.join("entry");
    queue::write(&draft, &cycle.entry, None)?;
    queue.push(id, &draft)?;
    wake_or_start(machine)?;
    let mut looked = Instant::now();
    while queue.holds(id) {
        if interrupted.load(Ordering::Relaxed) {
            return Err(Stop::Cancelled(INTERRUPT.to_owned()));
        }
        if looked.elapsed() > DISPATCHER_POLL {
            if !queue.has_dispatcher() {
                wake_or_start(machine)?;
            }
            looked = Instant::now();
        }
        thread::sleep(TURN_POLL);
    }
    if has_turn(&machine.home, id) {
        Ok(())
    } else {
        Err(Error::new("its file was removed from the queue").into())
    }
}

/// For a cycle that some other process runs.
fn await_outcome(machine: &Machine, id: CycleId, interrupted: &AtomicBool) -> Result<()> {
    let mut cancelled: Option<Instant> = None;
    while !retry_while_offline(interrupted, || has_finished(&machine.timeline, id))? {
        match cancelled {
            None if interrupted.load(Ordering::Relaxed) => {
                control::cancel_all(machine, &[id], INTERRUPT)?;
                cancelled = Some(Instant::now());
            }
            Some(since) if since.elapsed() > control::CANCEL_TIME => {
                return Err(Error::new(format!("cycle {} has not been stopped yet", id.short()))
                    .hint("The request stands."));
            }
            // The worker may have this same home.
            _ => drop(if_cycles_are_unowned(machine, &[id])),
        }
        thread::sleep(WORKER_POLL);
    }
    Ok(())
}
