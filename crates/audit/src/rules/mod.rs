//! From an inventory and the owner's policy to findings. No rule draws anything from what could not be listed.

mod disks;
mod gaps;
mod machines;
mod orphans;
mod waivers;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
};

use spine_core::{
    Time,
    kinds::{Finding, FindingId, ResourceKey, Rule, Severity},
    text::nearest,
};

use crate::{
    Config,
    fix::Fix,
    inventory::{Address, Inventory, Resource},
    report::{Disk, Report},
};

/// A report that has not yet been compared with the one before.
pub struct Judged {
    pub report: Report,
    /// Rules that could be neither passed nor failed for a resource that was seen.
    pub undecided: HashSet<FindingId>,
}

struct Judge<'a> {
    inventory: &'a Inventory,
    config: &'a Config,
    now: Time,
    retired: BTreeSet<&'a str>,
    /// Disks that the audit before knew as retired, for when their machines' labels cannot be seen now.
    retired_before: HashSet<&'a ResourceKey>,
    /// The best schedule to offer in each region.
    offers: HashMap<Address, &'a Address>,
    findings: Vec<Finding>,
    undecided: HashSet<FindingId>,
}

/// The resource that a finding is about.
#[derive(Clone, Copy)]
struct About<'a>(&'a Resource, &'a ResourceKey);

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
        retired_before: earlier.filter(|disk| disk.retired).map(|disk| &disk.key).collect(),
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
    notes.extend(judge.unknown_retirements().filter(|_| complete));
    let Judge { mut findings, undecided, .. } = judge;
    findings.sort_by(|a, b| order(a).cmp(&order(b)));
    let waived = waivers::apply(&config.waivers, &mut findings, now, complete.then_some(&mut notes));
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
        unseen_findings: Vec::new(),
        unseen_disks: Vec::new(),
        notes,
    };
    Judged { report, undecided }
}

fn order(finding: &Finding) -> impl Ord {
    (Reverse(finding.severity), finding.rule, &finding.project, &finding.resource, &finding.key)
}

impl Judge<'_> {
    fn find(
        &mut self,
        about: About<'_>,
        (rule, severity): (Rule, Severity),
        message: String,
        evidence: Vec<String>,
        fix: Fix<'_>,
    ) {
        let About(resource, key) = about;
        let project = resource.project();
        self.findings.push(Finding {
            rule,
            severity,
            resource: resource.name.clone(),
            message,
            evidence,
            fix: fix.command(project.cloud),
            cloud: Some(project.cloud),
            project: Some(project.name.clone()),
            location: Some(resource.location.clone()),
            key: key.clone(),
        });
    }

    fn cannot_tell(&mut self, About(_, key): About<'_>, rules: &[Rule]) {
        self.undecided.extend(rules.iter().map(|rule| FindingId { rule: *rule, key: key.clone() }));
    }

    fn is_named_retired(&self, address: &Address, name: &str) -> bool {
        self.retired.contains(name)
            || self.retired.contains(format!("{}/{name}", address.project.name).as_str())
    }

    /// Why a machine counts as retired.
    fn retirement(&self, machine: &Resource) -> Option<&'static str> {
        let named =
            self.is_named_retired(&machine.address, &machine.name).then_some("it is listed as retired");
        named.or(is_labelled_retired(machine).then_some("it has the label lifecycle=retired"))
    }

    /// A misspelt name would leave its machine unexamined in silence.
    fn unknown_retirements(&self) -> impl Iterator<Item = String> {
        let machines = || self.inventory.machines.values().map(|machine| &machine.resource);
        let full = |machine: &Resource| format!("{}/{}", machine.project().name, machine.name);
        let known: HashSet<String> =
            machines().flat_map(|machine| [machine.name.clone(), full(machine)]).collect();
        self.retired.iter().filter(move |name| !known.contains(**name)).map(move |name| {
            let guess = nearest(name, machines().map(|machine| machine.name.as_str()));
            let guess = guess.map(|guess| format!(" Did you mean {guess}?")).unwrap_or_default();
            format!("No machine is named {name}, which is listed as retired.{guess}")
        })
    }
}

fn is_labelled_retired(resource: &Resource) -> bool {
    resource.labels.get("lifecycle").is_some_and(|value| value.eq_ignore_ascii_case("retired"))
}
