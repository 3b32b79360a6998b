//! What an agent was told, and what it did. The same for every driver.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{spec::Effective, words};

/// The agent's own account of its settings: at start, on resume, and whenever they change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentConfigured {
    pub session_id: String,
    pub provider: Option<String>,
    pub version: Option<String>,
    pub effective: Effective,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SandboxProbed {
    pub passed: bool,
    /// `None` under full access, and when the probe failed.
    pub enforced_by: Option<String>,
    pub detail: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnStarted {
    pub session_id: String,
    pub turn_id: String,
    /// Set when one of the agent's own subagents takes the turn.
    pub subagent: Option<String>,
}

words! {
    TurnStatus { Completed = "completed", Failed = "failed", Interrupted = "interrupted" }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnCompleted {
    pub turn_id: String,
    /// What the agent says. It never decides a cycle's success.
    pub status: TurnStatus,
    pub error: Option<String>,
    pub subagent: Option<String>,
}

words! {
    Purpose {
        Prompt = "prompt",
        Fix = "fix",
        Steer = "steer",
        /// To the agent's questions.
        Answer = "answer",
        /// After a pause, or to an agent that takes the task over.
        Resume = "resume",
        /// From a person, in an imported session.
        User = "user",
        /// From an agent to its subagent, in an imported session.
        Delegate = "delegate",
    }
}

/// Text given to the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MessageSent {
    pub purpose: Purpose,
    pub text: String,
}

/// Text from the agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MessageReceived {
    pub text: String,
    /// Thinking aloud, which is never the answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reasoning: bool,
    pub turn_id: Option<String>,
    pub subagent: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolStarted {
    pub tool_use_id: String,
    pub name: String,
    /// The command, path or query, on one line.
    pub summary: String,
    #[serde(default)]
    pub input: Value,
    pub turn_id: Option<String>,
    /// The agent's own subagent that made the call, where its turn does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subagent: Option<String>,
}

/// Live output of a call that is still running, coalesced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolOutput {
    pub tool_use_id: String,
    pub text: String,
}

words! {
    ToolStatus {
        Ok = "ok",
        Failed = "failed",
        /// By the sandbox, or by a refused approval.
        Denied = "denied",
        /// Still running when the agent was stopped.
        Stopped = "stopped",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCompleted {
    pub tool_use_id: String,
    pub status: ToolStatus,
    pub exit_code: Option<i64>,
    #[serde(default)]
    pub output: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Approval")]
pub struct ApprovalRequested {
    /// Unique within the cycle.
    pub approval_id: String,
    pub tool_use_id: Option<String>,
    /// The whole command or change, so that nothing is approved unseen.
    pub action: String,
    /// The agent's stated reason.
    pub reason: Option<String>,
}

impl ApprovalRequested {
    /// Begins the id of Spine's own request to run changed install scripts.
    pub const SETUP: &str = "setup-";

    pub fn is_for_setup(&self) -> bool {
        self.approval_id.starts_with(Self::SETUP)
    }
}
