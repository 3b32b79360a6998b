//! The agents, hosts, models, folders and requesters that the ledger has seen.

use spine_core::Result;
use spine_timeline::{Timeline, derived::Named};

use crate::Ledger;

impl Ledger {
    /// The first `limit`, in order.
    pub fn names(&self, timeline: &Timeline, named: Named, limit: u32) -> Result<Vec<String>> {
        self.read_index(timeline, |index| index.names(named, limit))
    }
}
