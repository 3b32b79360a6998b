//! Reads cycles back: records, receipts, families, repeats and workers. It writes nothing, and starts no process.

pub mod family;
mod find;
pub mod jobs;
pub mod limits;
mod receipt;
mod record;
pub mod repeats;
mod unsettled;
pub mod workers;

pub use find::{find, unfinished};
pub use receipt::{changes, full_receipt, guarded_changes, receipt};
pub use record::{
    has_event, has_finished, is_dispatched, outcome, record, require_whole_task, restore_for_fold,
};
