//! Workers, their claims, and what a prune leaves behind.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{CycleQueued, OtelLog, OtelSpan, ToolCompleted, ToolOutput, ToolStarted};
use crate::{Error, EventId, Fact, Result, Time, TraceId, offer::Offer, receipt::ToolCounts, text::one_line};

/// A worker's claim on a cycle that was sent to it: only one can append it. It replaces what was queued.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CycleAssigned {
    /// As the worker's own config and folders make it.
    #[serde(flatten)]
    pub queued: CycleQueued,
    pub queued_at: Time,
}

/// Once for each host, so that the hosts can be listed without reading their heartbeats.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkerJoined {
    pub host: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkerHeartbeat {
    pub host: String,
    /// Tells two machines that were given one name apart.
    pub instance: String,
    pub version: String,
    /// Seconds until the next one.
    pub interval_s: u64,
    /// Cycles on the host, waiting or at work.
    pub running: usize,
    pub max_running: usize,
    /// Its last: the worker was told to stop.
    pub stopped: bool,
    pub offer: Offer,
    /// Why it takes no cycles just now, such as a mistake in its config.
    pub trouble: Option<String>,
}

impl WorkerHeartbeat {
    /// Whether three have been missed since this one, which came `at`.
    pub fn is_silent(&self, at: Time, now: Time) -> bool {
        now.since(at) > Duration::from_secs(self.interval_s.saturating_mul(3))
    }
}

/// The trace of a host's heartbeats.
pub fn trace_of_host(host: &str) -> TraceId {
    TraceId(EventId::of_key(&[WorkerJoined::KIND, host]).0)
}

/// Hosts and labels go into role names, shell commands and SQL.
pub fn check_name(name: &str) -> Result<()> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.len() <= 100 && name.chars().all(plain) {
        return Ok(());
    }
    Err(Error::new(format!("`{}` is not a name for a host or label", one_line(name, 60)))
        .hint("Use up to 100 letters, digits, `.`, `_` and `-`, starting with a letter or digit."))
}

/// Appended before a prune, and again after it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pruned {
    pub before: Time,
    /// How many were removed. `None` at the start.
    pub events: Option<u64>,
    pub by: String,
}

/// Stands in for an imported session's pruned tool calls, at the time of the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tallied {
    pub tools: ToolCounts,
    /// The first of their events. A timeline that still has it has no need of this.
    pub first: EventId,
}

/// What a prune may remove. Every other kind stays, known to this version or not.
fn is_prunable(kind: &str) -> bool {
    [
        ToolStarted::KIND,
        ToolOutput::KIND,
        ToolCompleted::KIND,
        OtelSpan::KIND,
        OtelLog::KIND,
        WorkerHeartbeat::KIND,
    ]
    .contains(&kind)
}

/// Whether a fact is one that a prune up to `before` would have removed, and so must not bring back.
pub fn is_pruned(fact: &Fact, before: Option<Time>) -> bool {
    Some(fact.at) < before && is_prunable(&fact.kind)
}
