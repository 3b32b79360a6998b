//! What was done to the wiki through a front door. The wiki itself needs no event.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WikiPublished {
    /// From the wiki's root.
    pub file: String,
    pub bytes: usize,
    /// The version under which the file that it replaced is kept.
    pub replaced: Option<u64>,
    pub by: String,
}
