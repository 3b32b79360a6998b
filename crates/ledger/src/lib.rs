//! The ledger: from what each source reported to what was spent.

mod admission;
mod budgets;
mod calls;
pub mod causes;
mod cycles;
mod estimates;
mod hints;
mod index;
mod keys;
mod list;
mod marks;
mod meter;
mod names;
mod nearest;
mod overrides;
pub mod period;
mod prices;
mod question;
mod quotes;
mod rate;
mod recount;
pub mod report;
mod selection;
mod sums;
mod tiers;
mod unread;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

pub use budgets::{Budgets, Standing};
pub use meter::{Meter, Metered};
pub use overrides::Overrides;
pub use prices::PRICE_LIST_URL;
pub use quotes::Quote;
pub use selection::Selection;
use spine_core::Time;
use spine_timeline::now;
pub use unread::UnreadUsage;

use crate::prices::Prices;

/// The `[prices]` and `[budgets]` tables of the config.
#[derive(Clone, Debug, Default)]
pub struct PricingConfig {
    pub prices: Overrides,
    pub budgets: Budgets,
}

pub struct Ledger {
    /// Where a refreshed price list is kept.
    list_file: PathBuf,
    /// The prices, and when they were read. A long-running process adopts newer ones.
    prices: Mutex<(Time, Arc<Prices>)>,
    budgets: Budgets,
    watcher: Box<dyn Fn(u64) + Send + Sync>,
}

impl Ledger {
    pub fn new(folder: &Path, config: PricingConfig) -> Self {
        let list_file = folder.join("prices.json");
        let prices = Mutex::new((now(), Arc::new(Prices::current(&list_file, config.prices))));
        Self { list_file, prices, budgets: config.budgets, watcher: Box::new(drop) }
    }

    /// While a question waits for a long count, `watcher` is told how many events are left, and at last 0.
    pub fn tell_of_long_counts(&mut self, watcher: impl Fn(u64) + Send + Sync + 'static) {
        self.watcher = Box::new(watcher);
    }
}
