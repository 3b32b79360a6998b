//! The search and filters above the list of cycles. A person types a name as they remember it, or picks one.

use std::path::Path;

use maud::{Markup, html};
use spine_core::Status;
use spine_timeline::derived::Named;

use super::parts::{choice, field, field_with_choices, kept_zone, work_tabs};
use crate::{call::Call, listing::Listing, problem::Problem};

const MAX_CHOICES: u32 = 200;
const MAX_COMPARED: u32 = 5000;
const MAX_FOLDERS: usize = 20;

const NAMED: [(&str, &str, Named); 5] = [
    ("agent", "Agent", Named::Agent),
    ("host", "Host", Named::Host),
    ("model", "Model", Named::Model),
    ("project", "Folder", Named::Project),
    ("requester", "Requester", Named::Requester),
];

pub fn form(call: &Call<'_>) -> Result<Markup, Problem> {
    // It is no live part of the page.
    if call.is_refresh() {
        return Ok(html! {});
    }
    let (app, query) = (call.app, &call.query);
    Ok(html! {
        .toolbar {
            (work_tabs("/cycles"))
            form.filters method="get" action="/cycles" role="search" {
                (kept_zone(query))
                input type="search" name="q" value=[query.get("q")] placeholder="Search tasks and output" aria-label="Search" data-key="/";
                details.more {
                    summary { "Filters" }
                    .fields {
                        (choice("status", "Status", Some("any"), Status::WORDS.iter().copied(), query.get("status")))
                        @for (name, label, named) in NAMED {
                            (field_with_choices(query, name, label, &app.ledger.names(&app.timeline, named, MAX_CHOICES)?))
                        }
                        (field(query, "label", "Label", ""))
                        (field(query, "since", "Since", "7d, today, 2026-01-24")) (field(query, "until", "Until", ""))
                        button { "Apply" }
                    }
                }
            }
        }
    })
}

/// The listing that the query asks for, with each name as it is really spelt.
pub fn listing(call: &Call<'_>) -> Result<Listing, Problem> {
    let (app, mut listing) = (call.app, Listing::of(call)?);
    let (filter, known) = (&mut listing.filter, |named| app.ledger.names(&app.timeline, named, MAX_COMPARED));
    let names = [
        (&mut filter.agent, Named::Agent),
        (&mut filter.host, Named::Host),
        (&mut filter.model, Named::Model),
        (&mut filter.requester, Named::Requester),
    ];
    for (typed, named) in names {
        if let Some(typed) = typed
            && let Some(meant) = meant(typed, &known(named)?)
        {
            *typed = meant;
        }
    }
    if let Some(typed) = &filter.project {
        listing.folders = folders_named(typed, known(Named::Project)?);
    }
    Ok(listing)
}

/// The name itself, or else the only one that is the same but for case, or else the only one that has it inside.
fn meant(typed: &str, known: &[String]) -> Option<String> {
    let lower = typed.to_lowercase();
    let tests: [&dyn Fn(&str) -> bool; 3] =
        [&|name| name == typed, &|name| name.to_lowercase() == lower, &|name| {
            name.to_lowercase().contains(&lower)
        }];
    tests.into_iter().find_map(|fits| match Vec::from_iter(known.iter().filter(|name| fits(name)))[..] {
        [only] => Some(only.clone()),
        _ => None,
    })
}

/// The list shows only a folder's last part, so that finds it.
fn folders_named(typed: &str, known: Vec<String>) -> Vec<String> {
    if known.iter().any(|folder| folder == typed) {
        return Vec::new();
    }
    let lower = typed.to_lowercase();
    known
        .into_iter()
        .filter(|folder| Path::new(&folder.to_lowercase()).ends_with(&lower))
        .take(MAX_FOLDERS)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_unless_it_could_be_several() {
        let known = ["gpt-5", "gpt-5.5", "claude-opus-4"].map(String::from);
        let found =
            ["gpt-5", "GPT-5", "opus", "gpt", "gemini"].map(|typed| meant(typed, &known).unwrap_or_default());
        assert_eq!(found, ["gpt-5", "gpt-5", "claude-opus-4", "", ""]);
        let folders = ["/a/shop", "/b/Shop", "/workshop"].map(String::from).to_vec();
        assert_eq!(folders_named("shop", folders), ["/a/shop", "/b/Shop"]);
    }
}
