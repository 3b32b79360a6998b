//! What to do while the database is out of reach: wait for it, or go on without it.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use spine_core::Result;

pub const RETRY_TIME: Duration = Duration::from_millis(500);

/// Pass this as `interrupted` to turn retries off.
pub static NO_RETRY: AtomicBool = AtomicBool::new(true);

/// Does `work` again until the database answers, or `interrupted` is set.
pub fn retry_while_offline<T>(interrupted: &AtomicBool, mut work: impl FnMut() -> Result<T>) -> Result<T> {
    loop {
        match work() {
            Err(error) if error.outage && !interrupted.load(Ordering::Relaxed) => thread::sleep(RETRY_TIME),
            done => return done,
        }
    }
}

/// `None` if the database could not be reached.
pub fn none_if_offline<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.outage => Ok(None),
        result => result.map(Some),
    }
}
