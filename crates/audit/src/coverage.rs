//! What the inventory is known to hold in full. Only there does a missing resource count as gone.

use std::collections::{BTreeMap, BTreeSet};

use spine_core::{kinds::Cloud, words};

use crate::project::Project;

words! {
    Listing { Instances = "machines", Disks = "disks", Schedules = "schedules", Snapshots = "snapshots" }
}

/// Something that could not be listed. A field that is `None` matches any value.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gap {
    pub cloud: Option<Cloud>,
    pub project: Option<String>,
    pub listing: Option<Listing>,
    pub location: Option<String>,
    /// The saved file that is at fault.
    pub file: Option<String>,
}

impl Gap {
    pub fn of(project: &Project, listing: Listing) -> Self {
        Self { listing: Some(listing), ..Self::all_of(project) }
    }

    pub fn all_of(project: &Project) -> Self {
        Self { cloud: Some(project.cloud), project: Some(project.name.clone()), ..Self::default() }
    }

    fn hides(&self, cloud: Cloud, listing: Listing, location: &str) -> bool {
        self.cloud.is_none_or(|own| own == cloud)
            && self.listing.is_none_or(|own| own == listing)
            && self.location.as_ref().is_none_or(|own| own == location)
    }
}

#[derive(Default)]
pub struct Coverage {
    /// The locations that each listing was made for; `None` stands for all.
    listed: BTreeMap<Project, BTreeMap<Listing, BTreeSet<Option<String>>>>,
    /// By project, so that a look-up does not grow with the fleet. Each gap has its reasons.
    gaps: BTreeMap<Option<String>, BTreeMap<Gap, BTreeSet<String>>>,
}

impl Coverage {
    /// Makes a project part of the audit, whatever is then listed of it.
    pub fn include(&mut self, project: &Project) {
        if !self.listed.contains_key(project) {
            self.listed.insert(project.clone(), BTreeMap::new());
        }
    }

    pub fn add_listing(&mut self, project: &Project, listing: Listing, location: Option<String>) {
        self.listed.entry(project.clone()).or_default().entry(listing).or_default().insert(location);
    }

    pub fn add_gap(&mut self, gap: Gap, reason: impl Into<String>) {
        self.gaps.entry(gap.project.clone()).or_default().entry(gap).or_default().insert(reason.into());
    }

    pub fn projects(&self) -> impl Iterator<Item = &Project> {
        self.listed.keys()
    }

    pub fn includes(&self, project: &Project) -> bool {
        self.listed.contains_key(project)
    }

    pub fn gaps(&self) -> impl Iterator<Item = (&Gap, &BTreeSet<String>)> {
        self.gaps.values().flatten()
    }

    pub fn locations(&self, project: &Project, listing: Listing) -> Option<&BTreeSet<Option<String>>> {
        self.listed.get(project)?.get(&listing)
    }

    pub fn has_gap(&self, project: &Project, listing: Listing, location: &str) -> bool {
        let near = [None, Some(project.name.clone())].map(|project| self.gaps.get(&project));
        near.into_iter()
            .flatten()
            .flat_map(BTreeMap::keys)
            .any(|gap| gap.hides(project.cloud, listing, location))
    }

    pub fn is_whole(&self, project: &Project, listing: Listing, location: &str) -> bool {
        let reaches =
            |listed: &BTreeSet<_>| listed.contains(&None) || listed.contains(&Some(location.to_owned()));
        self.locations(project, listing).is_some_and(reaches) && !self.has_gap(project, listing, location)
    }
}
