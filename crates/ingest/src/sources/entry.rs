//! What a log's decoder gives.

use spine_core::{Payload, Time};

/// One thing that a log says happened.
#[derive(Debug)]
pub struct Entry {
    /// The session that it is shown under. A subagent's is its parent's.
    pub session: String,
    pub at: Time,
    /// With the session, the time and the kind, this identifies it in any copy of the file.
    pub which: String,
    pub payload: Payload,
}

/// Why a line was not read.
#[derive(Debug)]
pub enum Unread {
    Json(serde_json::Error),
    Lacks(&'static str),
}

impl From<serde_json::Error> for Unread {
    fn from(cause: serde_json::Error) -> Self {
        Self::Json(cause)
    }
}
