//! What a server does beside answering: the queue, schedules, silences and indexes.

use std::{
    sync::{Arc, atomic::AtomicBool},
    thread::{self, JoinHandle},
};

use spine_core::Result;

use crate::{dispatching, indexing, live_config::LiveConfig, scheduler};

/// Starts them, each on a thread of its own. `url` is where the pages are. Once `stop` is set, join the thread that
/// is returned, which hands the queue on.
pub fn start(live: &LiveConfig, url: &str, stop: &Arc<AtomicBool>) -> Result<JoinHandle<()>> {
    let app = live.open()?;
    for service in [scheduler::fire_schedules, scheduler::watch_silences, |live: &_, _: &_, stop: &_| {
        indexing::keep_up(live, stop)
    }] {
        let (live, url, stop) = (live.clone(), url.to_owned(), Arc::clone(stop));
        thread::spawn(move || service(&live, &url, &stop));
    }
    let (live, stop) = (live.clone(), Arc::clone(stop));
    Ok(thread::spawn(move || dispatching::until_stopped(&live, app, &stop)))
}
