//! What a machine may send to a server that imports for it.

use serde::{Deserialize, Serialize};
use spine_core::{Data, Payload, Time};

use crate::emit::MAX_TOKENS;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Record {
    Log { session: String, at: Time, which: String, kind: String, data: Data },
    Otlp(Data),
}

pub(super) fn is_from_a_log(payload: &Payload) -> bool {
    match payload {
        Payload::LlmReported(call) => {
            call.usage.total().max(call.cache_write_1h).max(call.web_searches) <= MAX_TOKENS
        }
        Payload::SessionImported(_)
        | Payload::MessageSent(_)
        | Payload::MessageReceived(_)
        | Payload::ToolStarted(_)
        | Payload::ToolCompleted(_)
        | Payload::Notice(_) => true,
        _ => false,
    }
}
