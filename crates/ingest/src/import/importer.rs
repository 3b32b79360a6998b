//! Where an import sends its events, and on whose behalf.

use std::{
    path::{Path, PathBuf},
    sync::atomic::AtomicBool,
};

use spine_core::CycleId;
use spine_ledger::Ledger;
use spine_timeline::Timeline;

use super::relay::Relay;
use crate::Origin;

pub struct Importer<'a> {
    pub timeline: &'a Timeline,
    /// Caught up after each commit, while the readers go on.
    pub ledger: &'a Ledger,
    pub origin: Origin,
    /// An export's events are left out for such a cycle, or a file could answer its approvals.
    pub is_under_way: &'a (dyn Fn(CycleId) -> bool + Sync),
    /// Once set, the import keeps what it has read, and ends.
    pub interrupted: &'a AtomicBool,
    /// If set, events go to this server, and only bookmarks are kept here.
    pub relay: Option<&'a Relay>,
}

impl Importer<'_> {
    pub(super) fn bookmark_key(&self, file: &Path) -> PathBuf {
        self.relay.map_or_else(|| file.to_owned(), |relay| relay.bookmark_key(file))
    }
}
