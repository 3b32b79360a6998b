//! Processes that cannot outlive their cycle.

pub mod keeper;
mod kept;
mod tree;

use std::time::Duration;

pub(crate) use kept::{Heard, Kept, MAX_LINE_BYTES};

/// Longer than a keeper needs to stop a tree.
pub(crate) const STOP_TIME: Duration = Duration::from_secs(10);
