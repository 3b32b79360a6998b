//! Lists a project through the API.

use std::collections::HashSet;

use reqwest::Url;

use super::read;
use crate::{
    api::Api,
    config::Hetzner,
    coverage::{Gap, Listing},
    http::under,
    inventory::Inventory,
    project::Project,
};

pub fn fetch(name: &str, account: &Hetzner, inventory: &mut Inventory) {
    let project = super::project(name);
    inventory.coverage.include(&project);
    let mut api = match Api::open(&account.credentials, &account.api_url) {
        Ok(api) => api,
        Err(error) => return inventory.coverage.add_gap(Gap::all_of(&project), error.message),
    };
    let calls = [
        (Listing::Instances, "servers", None),
        (Listing::Disks, "volumes", None),
        (Listing::Snapshots, "images", Some("type=backup")),
        (Listing::Snapshots, "images", Some("type=snapshot")),
    ];
    for (listing, path, query) in calls {
        let mut url = under(&account.api_url, ["v1", path]);
        url.set_query(query);
        match list(&mut api, &url, &project, listing, inventory) {
            Ok(()) => inventory.coverage.add_listing(&project, listing, None),
            Err(reason) => {
                inventory.coverage.add_gap(Gap::of(&project, listing), format!("GET {path}: {reason}"))
            }
        }
    }
}

fn list(
    api: &mut Api<'_>,
    url: &Url,
    project: &Project,
    listing: Listing,
    inventory: &mut Inventory,
) -> Result<(), String> {
    let (mut number, mut ids, mut most) = (1, HashSet::new(), 0);
    loop {
        let mut url = url.clone();
        url.query_pairs_mut().extend_pairs([
            ("sort", "id"),
            ("per_page", "50"),
            ("page", &number.to_string()),
        ]);
        let reply = api.get(&url).map_err(|refusal| format!("page {number}: {}", refusal.reason))?;
        let page = serde_json::from_str(&reply).ok().and_then(|reply| read::page(&reply, project, inventory));
        let page = page
            .filter(|page| page.listing == listing)
            .ok_or(format!("the reply is not a list of {listing}"))?;
        let before = ids.len();
        ids.extend(page.ids);
        // Pages are numbered, so a deletion between two calls moves an entry onto a page that was already read.
        most = most.max(page.total.unwrap_or(0));
        match page.next {
            Some(next) if next > number && ids.len() > before => number = next,
            Some(_) => return Err("its pages repeat".to_owned()),
            None if (ids.len() as u64) < most => return Err(format!("{} of {most} entries came", ids.len())),
            None => return Ok(()),
        }
    }
}
