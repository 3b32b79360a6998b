//! Reports of model usage.

use serde::{Deserialize, Serialize};

use crate::Tokens;

/// One source's absolute observation of one model call. The ledger works out what was spent.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct LlmReported {
    /// Who saw it: `wire` for a driver.
    pub source: String,
    pub provider: Option<String>,
    pub model: Option<String>,
    /// The service tier that the call ran under, such as `priority`.
    pub tier: Option<String>,
    pub usage: Tokens,
    /// How many of `usage.cache_write` were kept for an hour, which costs more.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write_1h: u64,
    pub message_id: Option<String>,
    pub request_id: Option<String>,
    pub response_id: Option<String>,
    pub session_id: Option<String>,
    pub turn_id: Option<String>,
}

impl LlmReported {
    pub const WIRE: &str = "wire";
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}
