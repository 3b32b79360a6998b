//! What reaches the timeline from outside a cycle: agents' logs, OpenTelemetry, and access tokens.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Data, DriverKind, Time, words};

/// The head of one log file. A session with subagents has several.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionImported {
    /// The agent's name. Heads that the first release wrote have only the driver's.
    pub agent: Option<String>,
    /// `acp` stands for every agent but Codex and Claude Code, since older releases can read no other word.
    pub driver: DriverKind,
    pub session_id: String,
    /// Set when the file is that of one of the session's subagents.
    pub subagent: Option<String>,
    /// The session that this one was forked from.
    pub forked_from: Option<String>,
    pub cwd: Option<PathBuf>,
    pub provider: Option<String>,
    pub version: Option<String>,
    /// Where it was imported, and by whom. The logs name neither.
    pub host: String,
    pub requested_by: String,
}

impl SessionImported {
    pub fn agent(&self) -> &str {
        self.agent.as_deref().unwrap_or(self.driver.as_str())
    }
}

/// A finished OpenTelemetry span. The event's own time is its start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OtelSpan {
    pub name: String,
    pub end: Time,
    /// Set when its status is an error, even to an empty message.
    pub error: Option<String>,
    #[serde(default)]
    pub attributes: Data,
    #[serde(default)]
    pub resource: Data,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OtelLog {
    pub name: Option<String>,
    /// From 1 to 24. Warnings start at 13 and errors at 17.
    #[serde(default)]
    pub severity: i64,
    #[serde(default)]
    pub body: Value,
    #[serde(default)]
    pub attributes: Data,
    #[serde(default)]
    pub resource: Data,
}

words! {
    /// What a token lets its bearer do.
    Scope {
        Read = "read",
        /// Send traces, logs and events, and read nothing.
        Ingest = "ingest",
        /// Read, and start and control cycles.
        Dispatch = "dispatch",
        /// The same, and merge work into a branch or push it.
        Merge = "merge",
        Owner = "owner",
    }
}

impl Scope {
    pub fn allows(self, needed: Self) -> bool {
        self == needed
            || matches!(
                (self, needed),
                (Self::Owner, _) | (Self::Merge, Self::Dispatch | Self::Read) | (Self::Dispatch, Self::Read)
            )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TokenIssued {
    pub name: String,
    pub scope: Scope,
    /// The token itself is never stored.
    pub hash: String,
    pub by: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TokenRevoked {
    pub name: String,
    pub hash: String,
    pub by: String,
}
