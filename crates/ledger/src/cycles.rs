//! Finding cycles by what the books know of them.

use spine_core::Result;
use spine_timeline::{
    Timeline,
    derived::{CycleFilter, Head},
};

use crate::Ledger;

impl Ledger {
    /// The matching cycles and imported sessions, newest first.
    pub fn cycles(
        &self,
        timeline: &Timeline,
        filter: &CycleFilter,
        limit: Option<usize>,
    ) -> Result<Vec<Head>> {
        self.ask(timeline, |books| books.heads(filter, limit))
    }
}
