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
    /// It is not of this source's format, or of a type that the source does not know.
    Foreign,
    Damaged(std::io::Error),
}

impl From<serde_json::Error> for Unread {
    fn from(cause: serde_json::Error) -> Self {
        Self::Json(cause)
    }
}

/// Marks a tool call or a model call as a subagent's, since it is shown under its parent's session.
pub fn made_by(subagent: Option<String>, mut payload: Payload) -> Payload {
    match &mut payload {
        Payload::ToolStarted(tool) => tool.subagent = subagent,
        Payload::LlmReported(call) => call.subagent = subagent,
        _ => {}
    }
    payload
}
