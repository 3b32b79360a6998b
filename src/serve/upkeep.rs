//! What a server does beside answering: the queue, deliveries, and derived data.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use spine_core::{Result, Seq, error::LastFailure};
use spine_runner::Host;

use crate::output;

/// Derived data is caught up once nothing has been appended for this long.
const LULL: Duration = Duration::from_secs(2);
/// The ledger is also caught up this often when there is no lull, so that no runner finds much to count.
const LEDGER_TIME: Duration = Duration::from_secs(10);

/// Counts and indexes what has arrived, away from the path to any acknowledgement.
pub fn keep_up(host: &Host, stop: &AtomicBool) {
    let (mut seen, mut indexed, mut counted) = (Seq::default(), Seq::default(), Instant::now());
    let mut failure = LastFailure::default();
    let mut step = || -> Result<()> {
        let head = host.timeline.head()?;
        let lull = std::mem::replace(&mut seen, head) == head;
        if head != indexed && (lull || counted.elapsed() >= LEDGER_TIME) {
            host.ledger.catch_up(&host.timeline)?;
            counted = Instant::now();
        }
        while lull && head != indexed && host.timeline.head()? == head && !stop.load(Ordering::Relaxed) {
            if !host.timeline.index_facets()? && host.timeline.index_page()? == 0 {
                indexed = head;
            }
        }
        Ok(())
    };
    while !stop.load(Ordering::Relaxed) {
        thread::sleep(LULL);
        // Queued cycles and undelivered receipts must not wait for somebody to run a command.
        if let Some(error) = failure.news(step().and(host.recover())) {
            output::warning(&format!("reports, search or the queue are not being kept up: {error}"));
        }
    }
}
