//! Schedules, silences and digests.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{CycleId, Time, words};

/// A server first saw this schedule with these times. No earlier slot is due.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduleAdded {
    pub name: String,
    pub cron: String,
    pub zone: String,
}

words! {
    Firing {
        Ran = "ran",
        Failed = "failed",
        /// The cycle of an earlier slot was still at work.
        Overlap = "overlap",
        /// It was found late, and the schedule skips such slots.
        Missed = "missed",
    }
}

/// What became of one slot. Its id derives from the slot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduleFired {
    pub name: String,
    pub slot: Time,
    pub outcome: Firing,
    /// Earlier slots that passed with no server to fire them, up to 1,000.
    #[serde(default)]
    pub missed: usize,
    /// The cycle that it started, or that it would have overlapped.
    pub cycle: Option<CycleId>,
    pub error: Option<String>,
}

words! {
    MemberKind { Agent = "agent", Host = "host" }
}

/// One that was expected to report has not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FleetSilent {
    pub member: MemberKind,
    pub name: String,
    pub message: String,
}

/// One that was silent has reported.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FleetRecovered {
    pub member: MemberKind,
    pub name: String,
    pub message: String,
}

/// Its id derives from the one before, so each stretch of the timeline is in one digest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DigestIssued {
    pub headline: String,
    /// What `spine digest --json` prints.
    pub digest: Value,
}

/// A person took a failure off the watch list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DigestResolved {
    pub thread: String,
    pub by: String,
}
