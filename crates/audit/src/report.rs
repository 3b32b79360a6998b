//! An audit's result, which every front door shows.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use spine_core::{
    Time,
    kinds::{AuditVanished, Cloud, Finding, FindingId, ResourceKey, Rule, Severity},
    text::{counted, grouped},
    tone::Tone,
    words,
};

use crate::wording::{age, moment};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Audit")]
pub struct Report {
    pub verdict: String,
    pub complete: bool,
    /// The time that ages are counted to.
    pub as_of: Time,
    pub instances: Vec<Instance>,
    pub disks: Vec<Disk>,
    /// The gravest first.
    pub findings: Vec<Finding>,
    pub waived: Vec<Waived>,
    /// The `as_of` of the audit that this one was compared with.
    pub previous: Option<Time>,
    /// Those of `findings` that the audit before did not have. Of a first audit, all.
    pub new: Vec<FindingId>,
    pub fixed: Vec<Finding>,
    pub vanished: Vec<AuditVanished>,
    /// Disks that vanished without approval before this audit, and that no person has dismissed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost_earlier: Vec<AuditVanished>,
    /// Earlier findings and disks that this audit could not look at. They are neither fixed nor gone.
    pub unseen_findings: Vec<Unseen<Finding>>,
    pub unseen_disks: Vec<Unseen<Disk>>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Unseen{T}")]
pub struct Unseen<T> {
    #[serde(flatten)]
    pub earlier: T,
    pub last_seen: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Waived {
    #[serde(flatten)]
    pub finding: Finding,
    pub reason: String,
    /// Its last day, in UTC.
    pub expires: String,
}

words! {
    /// Ordered from best to worst.
    Protection {
        /// Approved for deletion, so it needs none.
        Retired = "retired",
        /// Scheduled, and its newest snapshot is within the window.
        Protected = "protected",
        /// Scheduled so lately that no snapshot is due yet.
        Pending = "pending",
        /// Protected, but the machine's own credentials may delete the snapshots.
        Exposed = "exposed",
        Unknown = "unknown",
        Stale = "stale",
        Unprotected = "unprotected",
    }
}

impl Protection {
    pub fn tone(self) -> Tone {
        match self {
            Self::Retired => Tone::Quiet,
            Self::Protected => Tone::Good,
            Self::Pending | Self::Exposed | Self::Unknown => Tone::Warn,
            Self::Stale | Self::Unprotected => Tone::Bad,
        }
    }
}

/// How much work would be lost if a disk went now. Ordered from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "loss", content = "loss_seconds", rename_all = "kebab-case")]
pub enum Loss {
    SinceSnapshot(u64),
    /// A newer snapshot may be in a part that could not be listed.
    AtMost(u64),
    Unknown,
    Everything,
}

// Flattened, a derived schema would split each machine and disk into four kinds of object.
spine_core::json_schema_as!(Loss, {
    "type": "object",
    "properties": {"loss": {"type": "string"}, "loss_seconds": {"type": "integer"}},
    "required": ["loss"],
});

impl std::fmt::Display for Loss {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::SinceSnapshot(seconds) => f.pad(&age(Duration::from_secs(seconds))),
            Self::AtMost(seconds) => f.pad(&format!("at most {}", age(Duration::from_secs(seconds)))),
            Self::Unknown => f.pad("unknown"),
            Self::Everything => f.pad("everything"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Instance {
    pub name: String,
    pub cloud: Cloud,
    pub project: String,
    pub location: String,
    pub id: String,
    /// In the cloud's own words.
    pub status: String,
    pub running: bool,
    pub retired: bool,
    pub deletion_protection: bool,
    /// That of its worst disk, whatever is waived.
    pub protection: Protection,
    #[serde(flatten)]
    pub loss: Loss,
    pub disks: Vec<String>,
    /// Disks that no snapshot can be taken of.
    pub scratch_disks: usize,
    pub key: ResourceKey,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Disk {
    pub name: String,
    pub cloud: Cloud,
    pub project: String,
    pub location: String,
    pub id: String,
    pub instances: Vec<String>,
    pub size_gb: Option<u64>,
    pub retired: bool,
    pub protection: Protection,
    #[serde(flatten)]
    pub loss: Loss,
    /// Of those that work, the one that runs most often.
    pub schedule: Option<String>,
    /// When an audit first saw a schedule on it, if the one before had seen none. Clouds do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scheduled_at: Option<Time>,
    pub interval_seconds: Option<u64>,
    /// The loss that is allowed.
    pub window_seconds: Option<u64>,
    pub retention_days: Option<u64>,
    pub snapshots: usize,
    pub newest_snapshot: Option<Time>,
    /// It is part of its machine, and is listed with the machines.
    pub local: bool,
    pub key: ResourceKey,
}

/// A line of the table of machines and disks. Its text is a cloud's, and needs escaping.
pub struct Row {
    pub protection: Protection,
    pub cells: [String; 9],
}

impl Row {
    pub const HEADINGS: [&str; 9] = [
        "Machine",
        "Disk",
        "State",
        "Would lose",
        "Schedule",
        "Newest snapshot",
        "Retention",
        "Size",
        "Location",
    ];
}

impl Report {
    pub fn worst(&self) -> Option<Severity> {
        self.findings.iter().map(|finding| finding.severity).max()
    }

    pub fn tone(&self) -> Tone {
        if self.lost() + self.lost_earlier.len() > 0 {
            Tone::Bad
        } else {
            self.worst().map_or(Tone::Good, Severity::tone)
        }
    }

    /// How many disks have vanished without approval. That is no finding, since nothing can fix it.
    pub fn lost(&self) -> usize {
        self.vanished.iter().filter(|disk| !disk.retired).count()
    }

    /// Each finding, with whether it is new.
    pub fn marked_findings(&self) -> impl Iterator<Item = (&Finding, bool)> {
        let new: HashSet<&FindingId> = self.new.iter().collect();
        self.findings.iter().map(move |finding| (finding, new.contains(&finding.id())))
    }

    pub fn new_findings(&self) -> impl Iterator<Item = &Finding> {
        self.marked_findings().filter(|(_, new)| *new).map(|(finding, _)| finding)
    }

    /// The machine with this host name, or with its first label. Of several, the least protected.
    pub fn machine(&self, host: &str) -> Option<&Instance> {
        let named = |name: &str| {
            let machines = self.instances.iter().filter(|machine| machine.name.eq_ignore_ascii_case(name));
            machines.max_by_key(|machine| machine.protection)
        };
        named(host).or_else(|| named(host.split_once('.')?.0))
    }

    /// `2 new, 1 fixed since 2026-01-24 09:30 UTC`, unless this is the first audit.
    pub fn changes(&self) -> Option<String> {
        let counts = [
            (self.new.len(), "new"),
            (self.fixed.len(), "fixed"),
            (self.vanished.len(), "vanished"),
            (self.unseen_findings.len(), "not looked at"),
        ];
        let parts = tally(counts).unwrap_or_else(|| "No change".to_owned());
        Some(format!("{parts} since the audit of {}", moment(self.previous?)))
    }

    /// What follows the findings, under its titles.
    pub fn asides(&self) -> [(&'static str, Vec<String>); 4] {
        let named = |finding: &Finding| format!("{} {}", finding.rule, finding.resource);
        let waived = |waived: &Waived| {
            format!("{}, until {}: {}", named(&waived.finding), waived.expires, waived.reason)
        };
        let unseen = |unseen: &Unseen<Finding>| {
            format!("{}, last seen {}", named(&unseen.earlier), moment(unseen.last_seen))
        };
        [
            ("Fixed", self.fixed.iter().map(named).collect()),
            ("Not looked at this time", self.unseen_findings.iter().map(unseen).collect()),
            ("Waived", self.waived.iter().map(waived).collect()),
            ("Notes", self.notes.clone()),
        ]
    }

    /// A row for each disk, and for each machine none of whose disks is known; by project, then machine.
    pub fn rows(&self) -> Vec<Row> {
        let several = self
            .instances
            .iter()
            .map(|machine| &machine.project)
            .chain(self.disks.iter().map(|disk| &disk.project));
        let several = several.collect::<HashSet<_>>().len() > 1;
        let location_cell = |project: &str, location: &str| match project {
            "" => location.to_owned(),
            _ if several => format!("{project}/{location}"),
            _ => location.to_owned(),
        };
        let stopped: HashMap<(&str, &str), bool> = self
            .instances
            .iter()
            .map(|machine| ((&*machine.project, &*machine.name), !machine.running))
            .collect();
        let machine = |project: &str, name: &str| match stopped.get(&(project, name)) {
            Some(true) => format!("{name} (stopped)"),
            _ => name.to_owned(),
        };
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
        let of_disk = |disk: &'_ Disk| {
            let machines: Vec<String> =
                disk.instances.iter().map(|name| machine(&disk.project, name)).collect();
            let every =
                disk.interval_seconds.map(|seconds| format!("every {}", age(Duration::from_secs(seconds))));
            let unscheduled = if disk.protection == Protection::Unknown { "unknown" } else { "none" };
            let cells = [
                or_dash(Some(machines.join(", ")).filter(|names| !names.is_empty())),
                disk.name.clone(),
                disk.protection.to_string(),
                disk.loss.to_string(),
                every.unwrap_or_else(|| unscheduled.to_owned()),
                or_dash(disk.newest_snapshot.map(moment)),
                or_dash(disk.retention_days.map(|days| format!("{days}d"))),
                or_dash(disk.size_gb.map(|size| format!("{} GB", grouped(size)))),
                location_cell(&disk.project, &disk.location),
            ];
            ((disk.project.clone(), machines.is_empty()), Row { protection: disk.protection, cells })
        };
        let of_machine = |bare: &'_ Instance| {
            let mut cells = [(); 9].map(|()| "-".to_owned());
            (cells[0], cells[8]) =
                (machine(&bare.project, &bare.name), location_cell(&bare.project, &bare.location));
            (cells[2], cells[3]) = (bare.protection.to_string(), bare.loss.to_string());
            ((bare.project.clone(), false), Row { protection: bare.protection, cells })
        };
        let bare = self.instances.iter().filter(|machine| machine.disks.is_empty());
        let mut rows: Vec<_> = self.disks.iter().map(of_disk).chain(bare.map(of_machine)).collect();
        rows.sort_by(|(a, a_row), (b, b_row)| (a, &a_row.cells[..2]).cmp(&(b, &b_row.cells[..2])));
        rows.into_iter().map(|(_, row)| row).collect()
    }

    pub(crate) fn sum_up(&self) -> String {
        let live = || self.disks.iter().filter(|disk| !disk.retired);
        let with = |protection| live().filter(|disk| disk.protection == protection).count();
        let open = |rule| self.findings.iter().filter(|finding| finding.rule == rule).count();
        let (total, covered) = (live().count(), with(Protection::Protected) + with(Protection::Exposed));
        let lost = self.lost();
        let head = match self.worst() {
            _ if !self.complete => "Incomplete",
            Some(Severity::High | Severity::Critical) => "At risk",
            _ if lost + self.lost_earlier.len() > 0 => "At risk",
            _ if self.instances.is_empty() && self.disks.is_empty() => "Empty",
            None if covered == total => "Protected",
            None if self.waived.is_empty() => "Waiting for first snapshots",
            None => "Protected, but for waivers",
            Some(_) if covered == total => "Backed up",
            Some(_) => "Partly backed up",
        };
        let of = |severity: Severity| {
            (self.findings.iter().filter(|finding| finding.severity == severity).count(), severity.as_str())
        };
        let severities = tally([Severity::Critical, Severity::High, Severity::Medium, Severity::Low].map(of));
        let mut parts = Vec::new();
        if !self.complete {
            parts.push(format!("the inventory has {}", counted(open(Rule::Incomplete) as u64, "gap")));
        }
        parts.push(format!(
            "{} of {} {}backed up on schedule",
            grouped(covered as u64),
            counted(total as u64, "disk"),
            if self.complete { "" } else { "seen to be " }
        ));
        if lost > 0 {
            parts.push(format!("{} vanished", counted(lost as u64, "disk")));
        }
        if !self.lost_earlier.is_empty() {
            parts.push(format!(
                "{} vanished earlier (see `spine inbox`)",
                counted(self.lost_earlier.len() as u64, "disk")
            ));
        }
        parts.push(match severities {
            Some(parts) => format!("{} ({parts})", counted(self.findings.len() as u64, "finding")),
            None => "no findings".to_owned(),
        });
        format!("{head}: {}.", parts.join("; "))
    }
}

/// `2 new, 1 fixed`, leaving out what there is none of.
fn tally(counts: [(usize, &str); 4]) -> Option<String> {
    let some = counts.into_iter().filter(|(count, _)| *count > 0);
    some.map(|(count, word)| format!("{} {word}", grouped(count as u64)))
        .reduce(|all, part| format!("{all}, {part}"))
}
