//! Why a cycle is not at work.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CycleId, Time, provider::Cause, text::one_line, words};

words! {
    WaitKind {
        /// Another cycle writes where it would.
        Folder = "folder",
        /// A host, an agent or a worker has no room for it.
        Place = "place",
        /// Another cycle must finish first.
        Cycle = "cycle",
        Approval = "approval",
        Answer = "answer",
        UsageLimit = "usage_limit",
        RateLimit = "rate_limit",
        Overloaded = "overloaded",
        /// The config has a mistake in it.
        Config = "config",
        /// Another job must be merged first, or has the merge queue.
        Job = "job",
        /// The checks fail on its branch's head, or cannot run there.
        Branch = "branch",
        /// A person must read its plan.
        Plan = "plan",
        /// The forge is out of reach, or refuses the token.
        Forge = "forge",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WaitingFor {
    pub kind: WaitKind,
    /// The same for a person.
    pub message: String,
    /// The cycle that must complete first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cycle: Option<CycleId>,
    /// When its provider is tried again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
}

impl WaitingFor {
    pub fn new(kind: WaitKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), cycle: None, until: None }
    }

    pub fn provider(agent: &str, cause: Cause, until: Time) -> Self {
        let kind = match cause {
            Cause::UsageLimit => WaitKind::UsageLimit,
            Cause::RateLimit => WaitKind::RateLimit,
            _ => WaitKind::Overloaded,
        };
        let message =
            format!("`{agent}` {}, and is tried again at {}", cause.trouble(), until.to_the_minute());
        Self { until: Some(until), ..Self::new(kind, message) }
    }

    pub fn answer(question: &str) -> Self {
        Self::new(WaitKind::Answer, format!("a person must answer: {}", one_line(question, 200)))
    }

    /// Whether it goes on only once a person has answered.
    pub fn needs_a_person(&self) -> bool {
        matches!(
            self.kind,
            WaitKind::Approval | WaitKind::Answer | WaitKind::Plan | WaitKind::Branch | WaitKind::Forge
        )
    }

    pub fn cycle(id: CycleId) -> Self {
        Self {
            kind: WaitKind::Cycle,
            message: format!("cycle {} must complete first", id.short()),
            cycle: Some(id),
            until: None,
        }
    }
}
