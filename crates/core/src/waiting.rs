//! Why a cycle is not at work.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CycleId, words};

words! {
    WaitKind {
        /// Another cycle writes where it would.
        Folder = "folder",
        /// A host, an agent or a worker has no room for it.
        Place = "place",
        /// Another cycle must finish first.
        Cycle = "cycle",
        Approval = "approval",
        /// The config has a mistake in it.
        Config = "config",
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
}

impl WaitingFor {
    pub fn new(kind: WaitKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), cycle: None }
    }

    pub fn cycle(id: CycleId) -> Self {
        Self {
            kind: WaitKind::Cycle,
            message: format!("cycle {} must complete first", id.short()),
            cycle: Some(id),
        }
    }
}
