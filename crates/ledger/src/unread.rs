//! Replies in agents' logs whose usage Spine could not read, as when an agent has changed its format.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use spine_core::{
    Error, Result,
    text::{counted, one_line},
};
use spine_timeline::{Timeline, derived::SpendRow};

use crate::{Ledger, estimates::UNREAD};

/// How many such calls each agent has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct UnreadUsage(BTreeMap<String, u64>);

impl UnreadUsage {
    /// Says whether the row is of such calls.
    pub(crate) fn add(&mut self, row: &SpendRow<'_>) -> bool {
        let is_unread = row.labels.basis == Some(UNREAD);
        if is_unread {
            *self.0.entry(row.labels.agent.unwrap_or("an agent").to_owned()).or_default() +=
                row.figures.spend.usage.calls;
        }
        is_unread
    }

    pub fn calls(&self) -> u64 {
        self.0.values().sum()
    }

    /// `None` if there are none.
    pub fn warning(&self) -> Option<Error> {
        if self.0.is_empty() {
            return None;
        }
        let parts =
            Vec::from_iter(self.0.iter().map(|(agent, calls)| {
                format!("{} of {}", counted(*calls, "model turn"), one_line(agent, 60))
            }));
        let message = format!(
            "the logs have no usage that Spine can read for {}, so spend is understated",
            parts.join(" and ")
        );
        Some(Error::new(message).hint("The agent may have changed its format. Update Spine and import again, which fills in these turns."))
    }
}

impl Ledger {
    pub fn unread_usage(&self, timeline: &Timeline) -> Result<UnreadUsage> {
        self.read_index(timeline, |index| {
            let mut unread = UnreadUsage::default();
            index.failed_or_unpriced(|row| {
                unread.add(row);
            })?;
            Ok(unread)
        })
    }
}
