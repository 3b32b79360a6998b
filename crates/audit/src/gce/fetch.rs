//! Lists projects through the API.

use std::collections::{BTreeSet, HashSet};

use reqwest::{StatusCode, Url};

use super::{iam::Policy, link::region_of, read};
use crate::{
    api::Api,
    config::Gce,
    coverage::{Gap, Listing},
    http::under,
    inventory::Inventory,
    project::Project,
};

pub fn fetch(account: &Gce, inventory: &mut Inventory) {
    let projects: Vec<Project> = account.projects.iter().map(|name| super::project(name)).collect();
    for project in &projects {
        inventory.coverage.include(project);
    }
    let mut api = match Api::open(&account.credentials, &account.api_url) {
        Ok(api) => api,
        Err(error) => {
            for project in &projects {
                inventory.coverage.add_gap(Gap::all_of(project), &error.message);
            }
            return;
        }
    };
    let mut call = |project: &Project, listing, path: &str, inventory: &mut Inventory| {
        let mut url = under(
            &account.api_url,
            ["compute", "v1", "projects", &project.name].into_iter().chain(path.split('/')),
        );
        // Without this, one zone that is out of reach fails the whole listing.
        if path.starts_with("aggregated/") {
            url.query_pairs_mut().append_pair("returnPartialSuccess", "true");
        }
        let regional = path.starts_with("regions/");
        match list(&mut api, &url, project, listing, inventory) {
            Ok(()) if regional => {}
            Ok(()) => inventory.coverage.add_listing(project, listing, None),
            // Not every project or region offers regional snapshots.
            Err((Some(StatusCode::NOT_FOUND), _)) if regional => {}
            Err((_, reason)) => {
                inventory.coverage.add_gap(Gap::of(project, listing), format!("GET {path}: {reason}"))
            }
        }
    };
    for project in &projects {
        call(project, Listing::Instances, "aggregated/instances", inventory);
        call(project, Listing::Disks, "aggregated/disks", inventory);
        call(project, Listing::Schedules, "aggregated/resourcePolicies", inventory);
        call(project, Listing::Snapshots, "global/snapshots", inventory);
        let used = inventory.drives.keys().filter(|disk| disk.project == *project).map(region_of);
        let regions: BTreeSet<String> = used.map(str::to_owned).chain(account.regions.clone()).collect();
        for region in regions {
            call(project, Listing::Snapshots, &format!("regions/{region}/snapshots"), inventory);
        }
    }
    if inventory.machines.values().any(|machine| machine.wide_access.is_some()) {
        for project in &account.projects {
            // Without it, findings say "may", so a refusal is no gap.
            let reply = api.iam_policy(&account.iam_url, project).unwrap_or_default();
            let policy = serde_json::from_str(&reply).ok().and_then(|reply| Policy::read(&reply));
            inventory.iam.extend(policy.map(|policy| (project.clone(), policy)));
        }
    }
}

fn list(
    api: &mut Api<'_>,
    url: &Url,
    project: &Project,
    listing: Listing,
    inventory: &mut Inventory,
) -> Result<(), (Option<StatusCode>, String)> {
    let (mut token, mut used) = (None::<String>, HashSet::new());
    loop {
        let mut url = url.clone();
        url.query_pairs_mut().extend_pairs([("maxResults", "500"), ("prettyPrint", "false")]);
        url.query_pairs_mut().extend_pairs(token.iter().map(|token| ("pageToken", token)));
        let reply = api.get(&url).map_err(|refusal| match used.len() {
            0 => (refusal.status, refusal.reason),
            pages => (None, format!("page {}: {}", pages + 1, refusal.reason)),
        })?;
        let page =
            serde_json::from_str(&reply).ok().and_then(|reply| read::page(&reply, Some(project), inventory));
        let page = page.filter(|page| page.listing == listing);
        token = page.ok_or_else(|| (None, format!("the reply is not a list of {listing}")))?.next;
        match &token {
            None => return Ok(()),
            Some(token) if !used.insert(token.clone()) => return Err((None, "its pages repeat".to_owned())),
            Some(_) => {}
        }
    }
}
