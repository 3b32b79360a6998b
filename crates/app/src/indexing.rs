//! Keeps a server's ledger and indexes up to date.

use std::{
    ops::Range,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use spine_core::{Result, Seq, error::LastFailure};

use crate::{app::App, live_config::LiveConfig};

/// Derived data is caught up once nothing has been appended for this long.
const LULL: Duration = Duration::from_secs(2);
/// The ledger is also caught up this often when there is no lull, so that no runner finds much to count.
const LEDGER_TIME: Duration = Duration::from_secs(10);

/// In events. The most takes about two seconds, and exporters give up after ten.
const WORTH_CATCHING_UP: Range<u64> = 500..50_000;

/// Counts and indexes what has arrived, away from the path to any acknowledgement.
pub(crate) fn keep_up(live: &LiveConfig, stop: &AtomicBool) {
    let (mut seen, mut indexed, mut counted) = (Seq::default(), Seq::default(), Instant::now());
    let (mut opened, mut failure) = (None, LastFailure::default());
    let mut step = |app: &App| -> Result<()> {
        let head = app.timeline.head()?;
        let lull = std::mem::replace(&mut seen, head) == head;
        if head != indexed && (lull || counted.elapsed() >= LEDGER_TIME) {
            app.ledger.catch_up(&app.timeline)?;
            counted = Instant::now();
        }
        while lull && head != indexed && app.timeline.head()? == head && !stop.load(Ordering::Relaxed) {
            if !app.timeline.index_facets()? && app.timeline.index_page()? == 0 {
                indexed = head;
            }
        }
        Ok(())
    };
    while !stop.load(Ordering::Relaxed) {
        thread::sleep(LULL);
        if let Some(error) = failure.news(live.keep_open(&mut opened).and_then(&mut step)) {
            tracing::warn!("reports and search are not being kept up: {error}");
        }
    }
}

impl App {
    /// Brings the indexes that most pages need up to date, if that is little work but more than a page should wait for.
    pub fn catch_up_if_near(&self) -> Result<()> {
        let [ledger, filters, _] = self
            .timeline
            .index_progress()?
            .map(|index| WORTH_CATCHING_UP.contains(&index.total.saturating_sub(index.done)));
        if ledger {
            self.ledger.catch_up(&self.timeline)?;
        }
        if filters {
            self.timeline.catch_up_facets()?;
        }
        Ok(())
    }
}
