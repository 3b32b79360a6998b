//! What the saved files come to together: which listings are whole, and whose each policy is.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::{Duration, SystemTime},
};

use spine_core::{kinds::Cloud, text::counted};

use super::pages::Pages;
use crate::{
    coverage::{Gap, Listing},
    gce::iam::Policy,
    inventory::Inventory,
    project::Project,
    wording::{age, moment},
};

/// Older files than this make fresh snapshots look stale.
const OLD: Duration = Duration::from_secs(1800);

/// What can be judged only once every file has been read.
#[derive(Default)]
pub struct Found {
    pub pages: Pages,
    /// Empty lists, by what their files' names suggest. Their content tells nothing.
    pub empty: BTreeMap<Option<Listing>, usize>,
    /// Listings that came as plain lists.
    pub plain: BTreeSet<(Cloud, Listing)>,
    /// A list held several projects, so a project that another lacks has none of its kind.
    pub merged: bool,
    pub policies: Vec<(String, Policy)>,
    pub skipped: Vec<String>,
    pub newest: Option<SystemTime>,
}

impl Found {
    pub fn settle(mut self, at_present: bool, inventory: &mut Inventory) {
        mem::take(&mut self.pages).note_missing(&mut inventory.coverage);
        self.note_missing_listings(inventory);
        let projects: Vec<&Project> =
            inventory.coverage.projects().filter(|project| project.cloud == Cloud::Gce).collect();
        for (file, policy) in self.policies {
            // A policy does not name its project.
            let owners =
                projects.iter().filter(|project| projects.len() == 1 || file.contains(&project.name));
            match owners.max_by_key(|project| project.name.len()) {
                Some(project) => drop(inventory.iam.insert(project.name.clone(), policy)),
                None => inventory
                    .notes
                    .push(format!("The IAM policy {file} is not used: put its project's id in its name.")),
            }
        }
        if let [first, others @ ..] = self.skipped.as_slice() {
            let others = if others.is_empty() {
                String::new()
            } else {
                format!(" and {}", counted(others.len() as u64, "other file"))
            };
            inventory.notes.push(format!("Passed over, as no list of the audit's: {first}{others}."));
        }
        if let Some((saved, since)) = self.newest.and_then(|saved| Some((saved, saved.elapsed().ok()?)))
            && at_present
            && since > OLD
        {
            inventory.notes.push(format!(
                "The files were saved {} ago, at {}. To judge snapshots as of then, add --now {:.0}.",
                age(since),
                moment(saved.into()),
                spine_core::Time::from(saved).timestamp()
            ));
        }
    }

    /// Schedules are left out: a missing one that matters is found through the disk that refers to it.
    fn note_missing_listings(&mut self, inventory: &mut Inventory) {
        let coverage = &mut inventory.coverage;
        let mut missing: BTreeMap<Listing, Vec<Project>> = BTreeMap::new();
        for project in coverage.projects().cloned().collect::<Vec<_>>() {
            for listing in [Listing::Instances, Listing::Disks, Listing::Snapshots] {
                match coverage.locations(&project, listing) {
                    Some(listed) if listed.contains(&None) => {}
                    Some(listed) if listing != Listing::Snapshots => {
                        let locations: Vec<&str> = listed.iter().flatten().map(String::as_str).collect();
                        inventory.notes.push(format!(
                            "The {listing} of {} are only those in {}.",
                            project.name,
                            locations.join(", ")
                        ));
                    }
                    _ if self.merged
                        && (self.plain.contains(&(project.cloud, listing))
                            || self.empty.contains_key(&Some(listing))) =>
                    {
                        coverage.add_listing(&project, listing, None);
                    }
                    _ if coverage.has_gap(&project, listing, "") => {}
                    _ => missing.entry(listing).or_default().push(project.clone()),
                }
            }
        }
        // Empty lists stand for the missing ones only if there are enough for all, or it would be a guess which.
        let count = |listing| self.empty.get(&listing).copied().unwrap_or(0);
        let short =
            |listing: Listing, projects: &[Project]| projects.len().saturating_sub(count(Some(listing)));
        let enough =
            missing.iter().map(|(listing, projects)| short(*listing, projects)).sum::<usize>() <= count(None);
        for (listing, projects) in missing {
            for project in &projects {
                if enough || short(listing, &projects) == 0 {
                    coverage.add_listing(project, listing, None);
                } else {
                    coverage.add_gap(Gap::of(project, listing), "no saved file lists them");
                }
            }
        }
    }
}
