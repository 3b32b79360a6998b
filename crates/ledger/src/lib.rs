//! The ledger: from what each source reported to what was spent.

mod books;
mod budgets;
mod calls;
mod cycles;
mod keys;
mod list;
mod meter;
mod overrides;
pub mod period;
mod prices;
pub mod report;
mod sums;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

pub use budgets::{Budgets, Standing};
pub use meter::{Meter, Metered};
pub use overrides::Overrides;
pub use prices::{PRICE_LIST_URL, Quote};
use spine_core::{CycleId, Event, Result, Spend, Time};
use spine_timeline::{Timeline, now};

use crate::prices::Prices;

/// What the configuration says about money.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    pub prices: Overrides,
    pub budgets: Budgets,
}

pub struct Ledger {
    /// Where a refreshed price list is kept.
    list_file: PathBuf,
    /// With the time at which they were read. A process that runs for long adopts newer ones.
    prices: Mutex<(Time, Arc<Prices>)>,
    budgets: Budgets,
    watcher: Box<dyn Fn(u64) + Send + Sync>,
}

impl Ledger {
    pub fn new(folder: &Path, terms: Terms) -> Self {
        let list_file = folder.join("prices.json");
        let prices = Mutex::new((now(), Arc::new(Prices::current(&list_file, terms.prices))));
        Self { list_file, prices, budgets: terms.budgets, watcher: Box::new(drop) }
    }

    /// While a question waits for a long count, `watcher` is told how many events are left, and at last 0.
    pub fn tell_of_long_counts(&mut self, watcher: impl Fn(u64) + Send + Sync + 'static) {
        self.watcher = Box::new(watcher);
    }

    /// Counts whatever is new on the timeline. Every question does this first, so it only saves later time.
    pub fn catch_up(&self, timeline: &Timeline) -> Result<()> {
        self.ask(timeline, |_| Ok(()))
    }

    /// What a cycle has spent so far, its agent's own subagents included.
    pub fn cycle_spend(&self, timeline: &Timeline, cycle: CycleId) -> Result<Spend> {
        self.ask(timeline, |books| books.spent_by(cycle))
    }

    /// What these reports come to by themselves, for when the timeline is out of reach.
    pub fn spend_of(&self, events: &[Event]) -> Result<Spend> {
        let (mut spend, (_, prices)) = (Spend::default(), self.prices());
        for call in calls::count_once(events.iter().filter_map(keys::Report::of).collect(), Vec::new()) {
            spend += prices.figures(call.at, &call.report)?.spend;
        }
        Ok(spend)
    }

    /// Cycles and imported sessions, newest first. A session that Spine ran appears only as its cycles.
    pub fn listed(&self, timeline: &Timeline, limit: Option<usize>) -> Result<Vec<CycleId>> {
        self.ask(timeline, |books| books.listed(limit))
    }

    /// The cycles and imported sessions whose ids begin or end with `part`, and the session that it names.
    pub fn fitting(&self, timeline: &Timeline, part: &str) -> Result<Vec<CycleId>> {
        self.ask(timeline, |books| books.fitting(part))
    }
}
