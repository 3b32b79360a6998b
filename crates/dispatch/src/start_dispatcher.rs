//! Starts the dispatcher when there is work that nobody owns. Looking for such work changes nothing.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use rustix::fs::{Access, access};
use spine_core::{CycleId, Error, Result, fold::Record};
use spine_process::background::{Background, Role};
use spine_runner::{
    Machine,
    run_folder::{self, Liveness},
};

use crate::{
    detached, outbox,
    queue::{self, Queue},
};

/// How many cycles one dispatcher is told to look at, so that its command line stays short.
const MAX_NAMED: usize = 2000;

/// For whoever has just queued a cycle, or given up a turn.
pub fn wake_or_start(machine: &Machine) -> Result<()> {
    let queue = Queue::of(&machine.home, &machine.timeline);
    if !queue.has_work() || queue.wake_dispatcher() {
        return Ok(());
    }
    let environment = queue::environment(&machine.timeline);
    detached::background(&machine.home, Role::Dispatcher, "", &environment).spawn().map(drop)
}

/// For any command: if anything on this host has outlasted its process, waits until it has been picked up.
pub fn if_work_is_unowned(machine: &Machine) -> Result<()> {
    let Machine { home, timeline, .. } = machine;
    let queue = Queue::of(home, timeline);

    let unowned = run_folder::all(home).into_iter().any(|id| is_lost(machine, id))
        || (!queue.has_dispatcher() && queue.has_work())
        || !outbox::due(machine)?.is_empty();
    if unowned { start_and_wait(machine, &[]) } else { Ok(()) }
}

/// The same for these unfinished cycles alone. True if any had no owner.
pub fn if_cycles_are_unowned(machine: &Machine, unfinished: &[CycleId]) -> Result<bool> {
    let unowned = unowned_cycles(machine, unfinished)?;
    if unowned.is_empty() { Ok(false) } else { start_and_wait(machine, &unowned).map(|()| true) }
}

/// Those that belong on this host, and have neither a runner nor a dispatcher.
pub fn unowned_cycles(machine: &Machine, unfinished: &[CycleId]) -> Result<Vec<CycleId>> {
    let Machine { home, timeline, .. } = machine;
    let (queue, mut unowned) = (Queue::of(home, timeline), Vec::new());
    let has_dispatcher = queue.has_dispatcher();
    for id in unfinished.iter().copied() {
        let is_unowned = match run_folder::liveness(home, id) {
            Liveness::Lost => run_folder::is_on(home, timeline, id),
            _ if queue.holds(id) => !has_dispatcher,
            Liveness::Alive => false,
            Liveness::Paused => is_lost(machine, id),
            Liveness::Missing => {
                timeline.shared().is_none() && belongs_here(machine, &spine_cycles::record(timeline, id)?)
            }
        };
        if is_unowned {
            unowned.push(id);
        }
    }
    Ok(unowned)
}

/// Whether a run folder of this timeline's has no runner, and is not to get one.
pub(crate) fn is_lost(machine: &Machine, id: CycleId) -> bool {
    let Machine { home, timeline, .. } = machine;
    let has_no_owner = match run_folder::liveness(home, id) {
        Liveness::Lost => true,
        Liveness::Paused => !Queue::of(home, timeline).holds(id),
        Liveness::Alive | Liveness::Missing => false,
    };
    has_no_owner && run_folder::is_on(home, timeline, id)
}

/// Whether an unfinished cycle should have a folder or a queue entry in this home. Homes that share a timeline may
/// share a name too, so there only a worker, whose name is its own, can tell.
pub(crate) fn belongs_here(machine: &Machine, record: &Record) -> bool {
    record.finished.is_none() && record.queued.host == machine.name && record.queued.links.on.is_none()
}

/// The new process answers with one line once its recovery pass is over: empty, or what went wrong.
pub fn start_and_wait(machine: &Machine, cycles: &[CycleId]) -> Result<()> {
    if access(&machine.home.data, Access::WRITE_OK).is_err() {
        return Ok(());
    }
    let named: Vec<String> = cycles.iter().take(MAX_NAMED).map(ToString::to_string).collect();
    let environment = queue::environment(&machine.timeline);
    let dispatcher = detached::background(&machine.home, Role::Dispatcher, &named.join(","), &environment);
    let output = Background { stdout: Stdio::piped(), ..dispatcher }.spawn()?;
    match output.and_then(|output| BufReader::new(output).lines().next()?.ok()) {
        Some(line) if line.is_empty() => Ok(()),
        Some(line) => Err(Error::new(line)),
        None => Err(Error::new("the dispatcher ended before it had looked")
            .hint(format!("The log in {} may say why.", machine.home.logs().display()))),
    }
}
