//! What it takes to read one agent's logs.

use std::path::Path;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use spine_agents::store::Store;
use spine_core::Result;

use super::{Entry, Unread, folders::LogFolders};

/// A store's entries are sent on after this many.
const BATCH: usize = 1000;

/// A value of this type is a cursor: all that must be saved between imports to read on from where one ended.
///
/// The importer tells whether a file has changed. One that was rewritten is read again from its start, and a store's
/// rows may be read twice, so a record must give the same entries each time. If it is revised, give its usage again
/// under the same id: the ledger keeps the fullest.
pub trait Source: Serialize + DeserializeOwned {
    const AGENT: &'static str;
    /// Where to look.
    const FOLDERS: LogFolders;

    fn recognises(sample: Sample<'_>) -> bool;

    fn start(path: &Path) -> Self;

    /// Takes the next line or JSON document of a file.
    fn read_record(&mut self, _record: &[u8], _entries: &mut Vec<Entry>) -> Result<(), Unread> {
        Err(Unread::Foreign)
    }

    /// Follows the last record that the file has for now.
    fn reach_end(&mut self, _entries: &mut Vec<Entry>) {}

    /// Gives what is new or revised in an SQLite store.
    fn read_store(&mut self, _store: &Store, _output: &mut Output<'_>) -> Result<()> {
        Ok(())
    }
}

/// What a format is recognised by.
#[derive(Clone, Copy)]
pub enum Sample<'a> {
    Record(&'a Value, &'a Path),
    Store(&'a Store),
}

/// Takes what a store gives, a batch at a time.
pub struct Output<'a> {
    pub entries: Vec<Entry>,
    /// Each row that could not be read, and why.
    pub problems: Vec<(String, Unread)>,
    pub send: &'a mut dyn FnMut(Vec<Entry>) -> Result<()>,
}

impl Output<'_> {
    /// Call this after each row.
    pub fn note(&mut self, row: impl FnOnce() -> String, read: Result<(), Unread>) -> Result<()> {
        match read {
            Ok(()) | Err(Unread::Foreign) => {}
            Err(cause) => self.problems.push((row(), cause)),
        }
        if self.entries.len() < BATCH { Ok(()) } else { (self.send)(std::mem::take(&mut self.entries)) }
    }
}
