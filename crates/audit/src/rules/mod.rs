//! From an inventory and the owner's policy to findings. No rule draws anything from what could not be listed.

mod command;
mod disks;
mod gaps;
mod judge;
mod machines;
mod orphans;
mod waivers;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
};

use spine_core::{
    Time,
    kinds::{Finding, FindingId},
};

use self::judge::Judge;
use crate::{
    Config,
    inventory::{Address, Inventory},
    report::{Disk, Report},
};

/// A report that has not yet been compared with the one before.
pub struct Judged {
    pub report: Report,
    /// Rules that could be neither passed nor failed for a resource that was seen.
    pub undecided: HashSet<FindingId>,
}

pub fn judge(
    inventory: &Inventory,
    config: &Config,
    retired: &[String],
    before: Option<&Report>,
    now: Time,
) -> Judged {
    let earlier = before.into_iter().flat_map(|before| {
        before.disks.iter().chain(before.unseen_disks.iter().map(|unseen| &unseen.earlier))
    });
    let mut judge = Judge {
        inventory,
        config,
        now,
        retired: config.retired.iter().chain(retired).map(|name| name.trim()).collect(),
        earlier: earlier.map(|disk| (&disk.key, disk)).collect(),
        offers: disks::offers(inventory),
        findings: gaps::findings(&inventory.coverage),
        undecided: HashSet::new(),
    };
    let complete = judge.findings.is_empty();
    let mut disks: BTreeMap<&Address, Disk> =
        inventory.drives.iter().map(|(address, drive)| (address, judge.disk(drive))).collect();
    let instances = inventory.machines.values().map(|machine| judge.machine(machine, &mut disks)).collect();
    judge.orphans();
    let mut notes = inventory.notes.clone();
    if complete {
        notes.extend(judge.unknown_retirements());
    }
    let Judge { mut findings, undecided, .. } = judge;
    findings.sort_by(|a, b| order(a).cmp(&order(b)));
    let waived =
        waivers::apply(&config.waivers, &mut findings, now, if complete { Some(&mut notes) } else { None });
    let report = Report {
        verdict: String::new(),
        complete,
        as_of: now,
        instances,
        disks: disks.into_values().collect(),
        findings,
        waived,
        previous: None,
        new: Vec::new(),
        fixed: Vec::new(),
        vanished: Vec::new(),
        lost_earlier: Vec::new(),
        unseen_findings: Vec::new(),
        unseen_disks: Vec::new(),
        notes,
    };
    Judged { report, undecided }
}

fn order(finding: &Finding) -> impl Ord {
    (Reverse(finding.severity), finding.rule, &finding.project, &finding.resource, &finding.key)
}
