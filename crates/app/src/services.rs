//! What a server does beside answering: the queue, schedules, forges, silences and indexes.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use spine_core::Result;

use crate::{dispatching, indexing, live_config::LiveConfig, scheduler};

/// Starts them, each on a thread of its own. `url` is where the pages are. Once `stop` is set, join the thread that
/// is returned, which hands the queue on.
pub fn start(live: &LiveConfig, url: &str, stop: &Arc<AtomicBool>) -> Result<JoinHandle<()>> {
    let app = live.open()?;
    for service in
        [scheduler::fire_schedules, scheduler::watch_silences, watch_forges, |live: &_, _: &_, stop: &_| {
            indexing::keep_up(live, stop)
        }]
    {
        let (live, url, stop) = (live.clone(), url.to_owned(), Arc::clone(stop));
        thread::spawn(move || service(&live, &url, &stop));
    }
    let (live, stop) = (live.clone(), Arc::clone(stop));
    Ok(thread::spawn(move || dispatching::until_stopped(&live, app, &stop)))
}

fn watch_forges(live: &LiveConfig, _: &str, stop: &AtomicBool) {
    const TICK: Duration = Duration::from_millis(100);
    let (mut opened, mut watcher) = (None, spine_forge::Watcher::default());
    while !stop.load(Ordering::Relaxed) {
        thread::sleep(TICK);
        if live.mistake().is_none()
            && live.get().projects.values().any(|project| project.forge.is_some())
            && let Ok(app) = live.keep_open(&mut opened)
        {
            watcher.step(app);
        }
    }
}
