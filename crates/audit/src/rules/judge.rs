//! What every rule is given, and where it puts its findings.

use std::collections::{BTreeSet, HashMap, HashSet};

use spine_core::{
    Time,
    kinds::{Finding, FindingId, ResourceKey, Rule, Severity},
    text::nearest,
};

use super::command::command;
use crate::{
    Config,
    fix::Fix,
    inventory::{Address, Inventory, Resource},
    report::Disk,
};

pub struct Judge<'a> {
    pub inventory: &'a Inventory,
    pub config: &'a Config,
    pub now: Time,
    pub retired: BTreeSet<&'a str>,
    /// The disks as the audit before knew them.
    pub earlier: HashMap<&'a ResourceKey, &'a Disk>,
    /// The best schedule to offer in each region.
    pub offers: HashMap<Address, &'a Address>,
    pub findings: Vec<Finding>,
    pub undecided: HashSet<FindingId>,
}

/// The resource that a finding is about.
#[derive(Clone, Copy)]
pub struct About<'a>(pub &'a Resource, pub &'a ResourceKey);

impl Judge<'_> {
    pub fn find(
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
            fix: command(fix, project.cloud),
            cloud: Some(project.cloud),
            project: Some(project.name.clone()),
            location: Some(resource.location.clone()),
            key: key.clone(),
        });
    }

    pub fn cannot_tell(&mut self, About(_, key): About<'_>, rules: &[Rule]) {
        self.undecided.extend(rules.iter().map(|rule| FindingId { rule: *rule, key: key.clone() }));
    }

    pub fn is_named_retired(&self, address: &Address, name: &str) -> bool {
        self.retired.contains(name)
            || self.retired.contains(format!("{}/{name}", address.project.name).as_str())
    }

    /// Why a machine counts as retired.
    pub fn retirement(&self, machine: &Resource) -> Option<&'static str> {
        if self.is_named_retired(&machine.address, &machine.name) {
            Some("it is listed as retired")
        } else if is_labelled_retired(machine) {
            Some("it has the label lifecycle=retired")
        } else {
            None
        }
    }

    /// A misspelt name would leave its machine unexamined in silence.
    pub fn unknown_retirements(&self) -> impl Iterator<Item = String> {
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

pub fn is_labelled_retired(resource: &Resource) -> bool {
    resource.labels.get("lifecycle").is_some_and(|value| value.eq_ignore_ascii_case("retired"))
}
