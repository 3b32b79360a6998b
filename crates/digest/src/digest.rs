//! A digest's facts, as they are printed and stored.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use spine_core::{CycleId, EventId, Reason, Spend, Status, Time, Usd, evidence::Evidence, tone::Tone, words};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Digest {
    pub since: Time,
    /// The first instant that is left out.
    pub until: Time,
    pub cycles: Cycles,
    /// The ledger's figures for the window.
    #[serde(flatten)]
    pub spend: Spend,
    /// Spent before the window, and not known to the digest before.
    pub late_cost_usd: Usd,
    pub per_day_usd: Usd,
    pub per_month_usd: Usd,
    /// The rate in words, which say if it is estimated or leaves calls out. Older digests have none.
    #[serde(default)]
    pub rate: Option<String>,
    /// What the rate rests on.
    pub rate_basis: String,
    pub agents: Vec<AgentSpend>,
    pub speakers: Vec<SpeakerCount>,
    pub watch: Vec<Thread>,
    /// Threads that the last issued digest had open.
    pub resolved: Vec<Thread>,
    pub narrative: Option<Narrative>,
    /// Nothing happened, and no thread opened or closed.
    pub quiet: bool,
    /// Where the next issue takes over.
    pub reach: Reach,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reach {
    /// The last event that it knew of.
    pub through: Option<EventId>,
    /// All that was known to be spent up to its end. Zero outside the series.
    pub spent_usd: Usd,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Finishes")]
pub struct Cycles {
    pub total: usize,
    pub completed: usize,
    pub verified: usize,
    pub failed: usize,
    pub cancelled: usize,
    /// Failures that had happened the same way before.
    pub repeated: usize,
    /// Failures first, and then the latest, up to 200.
    pub listed: Vec<Finished>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Finish")]
pub struct Finished {
    pub id: CycleId,
    pub at: Time,
    /// It finished before the window, and was recorded after the digest before.
    pub late: bool,
    pub agent: String,
    pub task: String,
    pub status: Status,
    pub reason: Option<Reason>,
    pub verified: bool,
    /// Only its grade and its sentence.
    pub evidence: Option<Evidence>,
    pub error: Option<String>,
    pub answer: Option<String>,
    /// `3 files, +20 −4`.
    pub changes: Option<String>,
    pub repeats: usize,
    #[serde(flatten)]
    pub spend: Spend,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentSpend {
    pub name: Option<String>,
    #[serde(flatten)]
    pub spend: Spend,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Speaker")]
pub struct SpeakerCount {
    pub name: String,
    pub messages: usize,
    pub words: usize,
}

words! {
    Concern { Silent = "silent", Waiting = "waiting", Ready = "ready", Failure = "failure", Schedule = "schedule", Budget = "budget", Audit = "audit" }
}

/// Something that stays on the watch list until it is resolved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Thread {
    pub key: String,
    pub concern: Concern,
    pub tone: Tone,
    pub text: String,
    pub since: Time,
    /// The last issued digest did not have it.
    pub new: bool,
    /// Its page.
    pub path: String,
    /// For a failure, the latest cycle that failed that way.
    pub cycle: Option<CycleId>,
}

/// Written by a model, and checked by nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Narrative {
    pub agent: String,
    pub model: Option<String>,
    pub cycle: Option<CycleId>,
    pub text: Option<String>,
    /// Why there is no text.
    pub error: Option<String>,
    #[serde(flatten)]
    pub spend: Spend,
}
