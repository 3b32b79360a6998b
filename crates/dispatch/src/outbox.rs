//! The outbox: receipts that must reach those who asked for them, at least once.
//!
//! Each delivery is a file from before its cycle starts until it has succeeded. A file, and not an event, since a
//! webhook's URL is often its secret. Its process holds a lock on it.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use spine_core::{
    Context, CycleId, Payload, Result,
    job_receipt::JobReceipt,
    kinds::{CycleFinished, HookAttempted},
};
use spine_process::{
    Environment,
    background::{Background, Role},
};
use spine_runner::{Home, Machine};
use spine_timeline::{Query, Timeline, now};

use crate::{
    detached, queue,
    task::{Delivery, delivery},
};

/// Seconds before each retry. The last repeats.
const BACKOFF: &[u64] = &[1, 2, 5, 15, 30, 60, 300, 900, 3600];
/// A delivery's process waits out a pause up to this long. After a longer one, the dispatcher starts another.
pub(crate) const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Cancelling a long queue makes all its deliveries due at once.
const MAX_PROCESSES: usize = 16;

/// `environment` is given if the process that starts these will not have the submitter's.
pub(crate) fn enqueue(
    home: &Home,
    id: CycleId,
    deliveries: &[Delivery],
    environment: Option<&Environment>,
) -> Result<()> {
    enqueue_from(home, id, 0, deliveries, environment)
}

/// Sends a job's receipt to each target, once for each `stop`. Commands run in `cwd`.
pub fn send_job_receipt(
    machine: &Machine,
    receipt: &JobReceipt,
    stop: usize,
    targets: &[String],
    cwd: &Path,
) -> Result<()> {
    let wrapped = |target: &String| {
        Ok(Delivery::Job { receipt: serde_json::json!(receipt), to: Box::new(delivery(target, cwd)?) })
    };
    let deliveries = targets.iter().map(wrapped).collect::<Result<Vec<_>>>()?;
    enqueue_from(
        &machine.home,
        receipt.id.as_cycle(),
        stop * targets.len(),
        &deliveries,
        Some(&queue::environment(&machine.timeline)),
    )?;
    start_due(machine)
}

pub fn check_target(target: &str) -> Result<()> {
    delivery(target, Path::new("")).map(drop)
}

fn enqueue_from(
    home: &Home,
    id: CycleId,
    first: usize,
    deliveries: &[Delivery],
    environment: Option<&Environment>,
) -> Result<()> {
    let write = || {
        for (index, delivery) in (first..).zip(deliveries) {
            let mut lines = serde_json::to_vec(delivery)?;
            if let Some(environment) = environment {
                lines.push(b'\n');
                serde_json::to_writer(&mut lines, environment)?;
            }
            let mut file = File::create(file_of(home, id, index))?;
            file.write_all(&lines)?;
            file.sync_all()?;
        }
        if deliveries.is_empty() { Ok(()) } else { File::open(home.outbox())?.sync_all() }
    };
    write().context("cannot write to the outbox")
}

/// For a cycle that will not run here after all.
pub(crate) fn discard(home: &Home, id: CycleId) {
    let mut index = 0;
    while fs::remove_file(file_of(home, id, index)).is_ok() {
        index += 1;
    }
}

/// The commands and webhooks of a cycle that is still running.
pub(crate) fn hooks_of(home: &Home, id: CycleId) -> Vec<Delivery> {
    let deliveries = (0..).map_while(|index| read(home, &name_of(id, index)).ok());
    deliveries
        .map(|(delivery, _)| delivery)
        .filter(|delivery| !matches!(delivery, Delivery::Parent { .. }))
        .collect()
}

pub(crate) fn read(home: &Home, name: &str) -> Result<(Delivery, Option<Environment>)> {
    let bytes = fs::read(home.outbox().join(name)).context("cannot read a delivery")?;
    let mut lines = bytes.split(|byte| *byte == b'\n');
    let delivery =
        serde_json::from_slice(lines.next().unwrap_or_default()).context("a delivery is damaged")?;
    Ok((delivery, lines.next().and_then(|line| serde_json::from_slice(line).ok())))
}

/// The deliveries that are due and have no process, as many as there is room for.
pub(crate) fn due(machine: &Machine) -> Result<Vec<String>> {
    let Machine { home, timeline, .. } = machine;
    let (mut idle, mut busy) = (Vec::new(), 0);
    for entry in fs::read_dir(home.outbox()).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let Some(id) = cycle_of(&name).filter(|id| !home.run_folder(*id).exists()) else { continue };
        match File::open(entry.path()).map(|file| file.try_lock_shared()) {
            Ok(Ok(())) => idle.push((id, name)),
            Ok(Err(_)) => busy += 1,
            Err(_) => {}
        }
    }
    let mut due = Vec::new();
    for (id, name) in idle {
        if busy + due.len() >= MAX_PROCESSES {
            break;
        }
        // It may be back in the queue, or on another timeline that this home is sometimes pointed at.
        if (spine_cycles::has_event(timeline, id, CycleFinished::KIND)?
            || spine_cycles::jobs::exists(timeline, id.trace().into())?)
            && next_attempt(timeline, id, &name)?.is_none_or(|(_, pause)| pause <= LONGEST_PAUSE)
        {
            due.push(name);
        }
    }
    Ok(due)
}

/// Starts a process for each delivery that is due. Each calls this again as it ends.
pub fn start_due(machine: &Machine) -> Result<()> {
    for name in due(machine)? {
        start(machine, &name)?;
    }
    Ok(())
}

/// For a runner whose cycle has finished. Its own deliveries never wait for room.
pub(crate) fn start_own(machine: &Machine, id: CycleId) -> Result<()> {
    for index in (0..).take_while(|index| file_of(&machine.home, id, *index).exists()).collect::<Vec<_>>() {
        start(machine, &name_of(id, index))?;
    }
    Ok(())
}

fn start(machine: &Machine, name: &str) -> Result<()> {
    let Ok(lock) = File::open(machine.home.outbox().join(name)) else { return Ok(()) };
    // Whoever is only looking holds it for a moment.
    let mut tries = 0;
    while lock.try_lock().is_err() {
        tries += 1;
        if tries == 3 {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    let saved = read(&machine.home, name).ok().and_then(|(_, environment)| environment);
    let environment = saved.unwrap_or_else(|| queue::environment(&machine.timeline));
    let process = detached::background(&machine.home, Role::Delivery, name, &environment);
    Background { stdin: lock.into(), ..process }.spawn().map(drop)
}

/// The next attempt's number, and how long until it is due. `None` if there is to be none.
pub(crate) fn next_attempt(
    timeline: &Timeline,
    id: CycleId,
    name: &str,
) -> Result<Option<(usize, Duration)>> {
    let events = timeline.read(&Query::cycle(id).kinds(&[HookAttempted::KIND]))?;
    let last = events.iter().rev().find_map(|event| match event.payload() {
        Some(Payload::HookAttempted(attempt)) if attempt.delivery == name => Some((event.at, attempt)),
        _ => None,
    });
    let Some((at, last)) = last else { return Ok(Some((1, Duration::ZERO))) };
    if last.delivered || last.given_up {
        return Ok(None);
    }
    let pause = Duration::from_secs(BACKOFF[last.attempt.clamp(1, BACKOFF.len()) - 1]);
    Ok(Some((last.attempt + 1, pause.saturating_sub(now().since(at)))))
}

fn name_of(id: CycleId, index: usize) -> String {
    format!("{id}.{index}")
}

fn file_of(home: &Home, id: CycleId, index: usize) -> PathBuf {
    home.outbox().join(name_of(id, index))
}

pub(crate) fn cycle_of(name: &str) -> Option<CycleId> {
    name.split_once('.')?.0.parse().ok()
}
