//! Finds the pages that a saved listing lacks.

use std::collections::{BTreeMap, BTreeSet};

use reqwest::Url;

use crate::{
    coverage::{Coverage, Gap, Listing},
    gce, hetzner,
    inventory::Inventory,
    project::Project,
};

#[derive(Default)]
pub struct Pages {
    gce: BTreeMap<(Project, Listing, Option<String>), Chain>,
    /// Backups and snapshots may be listed apart, and only their totals tell the two listings' pages apart.
    hetzner: BTreeMap<(Listing, Option<u64>), Numbered>,
}

/// Pages that each name the next by a token.
#[derive(Default)]
struct Chain {
    ended: bool,
    offered: BTreeSet<String>,
    /// The tokens that pages were asked for with, where their links tell.
    followed: BTreeSet<String>,
}

#[derive(Default)]
struct Numbered {
    seen: BTreeSet<u64>,
    last: u64,
    ids: BTreeSet<String>,
}

impl Pages {
    pub fn add_gce(&mut self, page: gce::read::Page, link: Option<&str>, inventory: &mut Inventory) {
        let link = link.and_then(|link| Url::parse(link).ok());
        let token = link
            .and_then(|link| Some(link.query_pairs().find(|(key, _)| key == "pageToken")?.1.into_owned()));
        for project in page.projects {
            inventory.coverage.add_listing(&project, page.listing, page.location.clone());
            let chain = self.gce.entry((project, page.listing, page.location.clone())).or_default();
            chain.ended |= page.next.is_none();
            chain.offered.extend(page.next.clone());
            chain.followed.extend(token.clone().filter(|token| !token.is_empty()));
        }
    }

    pub fn add_hetzner(&mut self, page: hetzner::read::Page, inventory: &mut Inventory) {
        inventory.coverage.add_listing(&hetzner::project(""), page.listing, None);
        let pages = self.hetzner.entry((page.listing, page.total)).or_default();
        pages.seen.insert(page.number);
        pages.last =
            [page.last, page.next, Some(page.number)].into_iter().flatten().fold(pages.last, u64::max);
        pages.ids.extend(page.ids);
    }

    pub fn note_missing(self, coverage: &mut Coverage) {
        for ((project, listing, location), chain) in self.gce {
            if !chain.ended || (!chain.followed.is_empty() && chain.followed != chain.offered) {
                let location = if listing == Listing::Snapshots { None } else { location };
                let gap = Gap { location, ..Gap::of(&project, listing) };
                coverage.add_gap(gap, "a page that a `nextPageToken` leads to or from was not saved");
            }
        }
        for ((listing, total), pages) in self.hetzner {
            let gap = Gap::of(&hetzner::project(""), listing);
            if let Some(number) = (1..=pages.last).find(|number| !pages.seen.contains(number)) {
                coverage.add_gap(gap, format!("page {number} of {} was not saved", pages.last));
            } else if let Some(total) = total.filter(|total| *total > pages.ids.len() as u64) {
                coverage.add_gap(gap, format!("only {} of {total} entries were saved", pages.ids.len()));
            }
        }
    }
}
