//! Reports of model usage.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::{SpanId, Time, Tokens, Usd};

/// One source's absolute observation of one model call. The ledger works out what was spent.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct LlmReported {
    /// Who saw it. A source sees each call that has no key once.
    pub source: String,
    pub provider: Option<String>,
    pub model: Option<String>,
    /// The service tier that the call ran under, such as `priority`.
    pub tier: Option<String>,
    pub usage: Tokens,
    /// How many of `usage.cache_write` were kept for an hour, which costs more.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write_1h: u64,
    /// How many of the tokens are sound or pictures, which some models price apart.
    #[serde(skip_serializing_if = "MediaTokens::is_none")]
    pub media: MediaTokens,
    /// Searches that the provider made, and charges for.
    #[serde(skip_serializing_if = "is_zero")]
    pub web_searches: u64,
    /// The log has a model's reply, and no usage that Spine can read. A fuller report replaces this one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub usage_is_unread: bool,
    pub message_id: Option<String>,
    pub request_id: Option<String>,
    pub response_id: Option<String>,
    pub session_id: Option<String>,
    pub turn_id: Option<String>,
    /// The session's cumulative tokens after this call, which identify it where nothing else does.
    pub running_total: Option<u64>,
    /// The session whose calls this one may repeat.
    pub forked_from: Option<Fork>,
    /// When the call began, if the source says. The event's own time is its end.
    pub began: Option<Time>,
    pub extent: Option<Extent>,
    /// Where a span's parent has no usage: the first span above that has some or came in another request, or else the root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ancestor: Option<SpanId>,
    /// What the agent says that its calls to this model cost. It is used only if the model has no price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_price: Option<AgentPrice>,
    /// The agent's own subagent that made the call, where its turn does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subagent: Option<String>,
    /// These four describe a call that belongs to no cycle. A cycle's own description wins.
    pub agent: Option<String>,
    pub project: Option<String>,
    pub host: Option<String>,
    pub requested_by: Option<String>,
}

impl LlmReported {
    /// A driver.
    pub const WIRE: &str = "wire";
    /// An agent's own log file.
    pub const LOG: &str = "log";
    pub const OTLP_SPAN: &str = "otlp.span";
    pub const OTLP_LOG: &str = "otlp.log";
    /// `spine emit` and the events API.
    pub const EMIT: &str = "emit";
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fork {
    pub session_id: String,
    pub at: Time,
}

/// Each is a part of the count that its name begins with. The input figures include what was cached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct MediaTokens {
    pub input_audio: u64,
    pub input_image: u64,
    pub input_video: u64,
    pub cache_read_audio: u64,
    pub output_audio: u64,
    pub output_image: u64,
}

impl MediaTokens {
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }
}

/// An agent's own dollars for some tokens, which may be those of several calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AgentPrice {
    pub usage: Tokens,
    pub usd: Usd,
}

impl AddAssign for AgentPrice {
    fn add_assign(&mut self, other: Self) {
        self.usage += other.usage;
        self.usd = self.usd + other.usd;
    }
}

crate::words! {
    /// Marks a report that is not simply one call.
    Extent {
        /// The sum of a turn or of an agent's span. It counts only if none of its calls is reported.
        Sum = "sum",
        /// One call that names no session. It counts only as a part of a sum that does.
        Part = "part",
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}
