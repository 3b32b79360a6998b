//! What an audit of the fleet's backups found.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Time, tone::Tone, words};

words! {
    Cloud { Gce = "gce", Hetzner = "hetzner" }
}

words! {
    /// Ordered from least to most grave.
    Severity { Low = "low", Medium = "medium", High = "high", Critical = "critical" }
}

impl Severity {
    pub fn tone(self) -> Tone {
        match self {
            Self::Low => Tone::Plain,
            Self::Medium => Tone::Warn,
            Self::High | Self::Critical => Tone::Bad,
        }
    }
}

words! {
    Rule {
        Incomplete = "incomplete",
        NoSchedule = "no-schedule",
        StaleSnapshot = "stale-snapshot",
        CanDeleteBackups = "can-delete-backups",
        BackupsDieWithInstance = "backups-die-with-instance",
        DiskDiesWithInstance = "disk-dies-with-instance",
        NoDeletionProtection = "no-deletion-protection",
        RetiredButRunning = "retired-but-running",
        RetiredButSnapshotted = "retired-but-snapshotted",
        OrphanSnapshots = "orphan-snapshots",
    }
}

/// The same from one audit to the next. A resource that is made again under its old name gets a new one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct ResourceKey(pub String);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct FindingId {
    pub rule: Rule,
    pub key: ResourceKey,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub rule: Rule,
    pub severity: Severity,
    /// The machine's or disk's name. For a gap in the inventory, the project's or the file's.
    pub resource: String,
    pub message: String,
    pub evidence: Vec<String>,
    /// A POSIX shell command, which Spine never runs.
    pub fix: String,
    pub cloud: Option<Cloud>,
    pub project: Option<String>,
    pub location: Option<String>,
    pub key: ResourceKey,
}

impl Finding {
    pub fn id(&self) -> FindingId {
        FindingId { rule: self.rule, key: self.key.clone() }
    }
}

/// A finding that the audit before did not have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuditFound {
    #[serde(flatten)]
    pub finding: Finding,
}

/// A finding that was seen to be gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuditFixed {
    #[serde(flatten)]
    pub finding: Finding,
}

/// A disk that a whole listing no longer has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Vanished")]
pub struct AuditVanished {
    pub disk: String,
    pub cloud: Cloud,
    pub project: String,
    pub location: String,
    /// It was approved for deletion.
    pub retired: bool,
    pub last_seen: Time,
    /// What became of it, as a sentence.
    pub message: String,
}

/// The last event of an audit, committed together with the others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuditCompleted {
    pub verdict: String,
    pub complete: bool,
    pub worst: Option<Severity>,
    pub findings: usize,
    pub new: usize,
    pub fixed: usize,
    pub vanished: usize,
    /// Those of them that were not retired.
    #[serde(default)]
    pub lost: usize,
    pub host: String,
    pub requested_by: String,
    /// What `spine audit --json` printed. For all but a small fleet, most of it is in blobs.
    pub report: Value,
}

impl AuditCompleted {
    pub fn tone(&self) -> Tone {
        if self.lost > 0 { Tone::Bad } else { self.worst.map_or(Tone::Good, Severity::tone) }
    }
}
