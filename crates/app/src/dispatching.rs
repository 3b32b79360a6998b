//! The loops around the dispatcher and recovery, in their own process or inside a server or a worker.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use spine_core::{CycleId, Result, error::LastFailure};
use spine_dispatch::{Dispatcher, outbox, queue::Queue, recovery, start_dispatcher::wake_or_start};

use crate::{app::App, live_config::LiveConfig};

const RECOVERY_INTERVAL: Duration = Duration::from_millis(500);
/// How often a server asks for the dispatcher's lock while another process has it.
const LOCK_INTERVAL: Duration = Duration::from_millis(250);

/// Closes or requeues lost cycles, and starts the deliveries that are due.
pub(crate) fn recovery_pass(live: &LiveConfig, app: &App, named: &[CycleId]) -> Result<()> {
    // Without a config, the host's name may be wrong, and its cycles would look like another's.
    if let (Some(mistake), false) = (live.mistake(), live.has_loaded()) {
        return Err(mistake);
    }
    recovery::recover_cycles(app, named).and(outbox::start_due(app))
}

/// For the dispatcher's own process. Returns when nothing waits, or when another process is dispatching.
pub(crate) fn until_idle(live: &LiveConfig, mut app: App, stop: &AtomicBool) -> Result<()> {
    let queue = Queue::of(&app.home, &app.timeline);
    // Looked at again once the lock is free, since whoever queued a cycle just before then started no dispatcher.
    while queue.has_work() && !stop.load(Ordering::Relaxed) {
        let Some(dispatcher) = Dispatcher::start(&app)? else {
            queue.wake_dispatcher();
            break;
        };
        dispatch(live, &mut app, dispatcher, || stop.load(Ordering::Relaxed) || !queue.has_work());
    }
    Ok(())
}

/// For a server or a worker. When it is stopped, what still waits is handed to a dispatcher of its own.
pub(crate) fn until_stopped(live: &LiveConfig, mut app: App, stop: &AtomicBool) {
    let mut failure = LastFailure::default();
    while !stop.load(Ordering::Relaxed) {
        let started = Dispatcher::start(&app);
        if let Some(error) = failure.news(started.as_ref().map_err(Clone::clone)) {
            tracing::warn!("the queue is not being run: {error}");
        }
        match started {
            Ok(Some(dispatcher)) => dispatch(live, &mut app, dispatcher, || stop.load(Ordering::Relaxed)),
            _ => thread::sleep(LOCK_INTERVAL),
        }
    }
    if let Err(error) = wake_or_start(&app) {
        tracing::warn!("queued cycles wait for the next command: {error}");
    }
}

/// Recovery has a thread of its own, since closing a lost cycle can take a minute, and must hold up no other.
fn dispatch(live: &LiveConfig, app: &mut App, mut dispatcher: Dispatcher, is_done: impl Fn() -> bool) {
    let ended = AtomicBool::new(false);
    thread::scope(|scope| {
        let recovery = scope.spawn(|| keep_recovering(live, &ended));
        let (mut failure, mut known_mistake) = (LastFailure::default(), None);
        let mut jobs = spine_jobs::Waker::default();
        while !is_done() {
            let (mistake, updated) = (live.mistake(), live.update(app));
            if updated == Ok(true) || mistake != known_mistake {
                dispatcher.config_changed();
            }
            let stepped = updated.and_then(|_| dispatcher.step(app, mistake.as_ref()));
            // A job's process could not read a config that has a mistake.
            let stepped = stepped.and(if mistake.is_none() { jobs.step(app) } else { Ok(()) });
            let failed = stepped.is_err();
            if let Some(error) = failure.news(stepped) {
                tracing::warn!("the queue is held up: {error}");
            }
            known_mistake = mistake;
            if !is_done() {
                dispatcher.sleep(failed);
            }
        }
        drop(dispatcher);
        ended.store(true, Ordering::Relaxed);
        recovery.thread().unpark();
    });
}

fn keep_recovering(live: &LiveConfig, ended: &AtomicBool) {
    let (mut opened, mut failure) = (None, LastFailure::default());
    loop {
        thread::park_timeout(RECOVERY_INTERVAL);
        if ended.load(Ordering::Relaxed) {
            return;
        }
        let passed = live.keep_open(&mut opened).and_then(|app| recovery_pass(live, app, &[]));
        if let Some(error) = failure.news(passed) {
            tracing::warn!("lost cycles and undelivered receipts are not being picked up: {error}");
        }
    }
}
