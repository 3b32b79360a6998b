//! What providers say about an agent's allowance, and what a cycle does about it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    provider::{AgentChoice, Cause, ProviderFault, UsageWindow},
    waiting::WaitingFor,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProviderFailed {
    pub agent: String,
    pub host: String,
    #[serde(flatten)]
    pub fault: ProviderFault,
    pub message: String,
    /// Set if only a subagent met it.
    pub subagent: Option<String>,
}

/// The windows as an agent last reported them. With none, it says only that a limit has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProviderUsage {
    pub agent: String,
    pub host: String,
    pub windows: Vec<UsageWindow>,
}

/// The cycle gives up its process and its place, and keeps its folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CyclePaused {
    pub waiting_for: WaitingFor,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CycleResumed {
    pub pid: u32,
}

/// Another agent takes the task over, in a conversation of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Handover {
    pub from: AgentChoice,
    pub to: AgentChoice,
    pub cause: Cause,
    /// The cycle's tool calls until then.
    pub tool_calls: u64,
    /// The files that had been changed by then.
    pub files: Vec<String>,
}
