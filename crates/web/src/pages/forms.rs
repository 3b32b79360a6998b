//! The form for a new task, and what it and a cycle's controls post to.

use std::{collections::BTreeSet, env};

use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};
use spine_core::{Receipt, Status};
use spine_timeline::derived::CycleFilter;

use super::{
    advice, fields,
    parts::{choice, cycle_url},
};
use crate::{
    actions,
    call::{Answer, Call, Params},
    problem::Problem,
};

/// The folders of this many of the viewer's cycles are offered.
const RECENT: usize = 20;

pub fn dispatch(call: &Call<'_>) -> Answer {
    let form = Params::parse(call.body);
    let accepted =
        actions::dispatch(call, fields::posted(&form)?, form.get("key"), true).map_err(advice::for_page)?;
    Ok(Redirect::to(&cycle_url(accepted.id)).into_response())
}

pub fn act(call: &Call<'_>) -> Answer {
    let form = Params::parse(call.body);
    let (id, new) =
        actions::act(call, fields::posted(&form)?, form.get("key"), true).map_err(advice::for_page)?;
    Ok(Redirect::to(&cycle_url(new.map_or(id, |new| new.id))).into_response())
}

/// The viewer's own cycles on this host, newest first.
fn own_cycles(call: &Call<'_>) -> Result<Vec<Receipt>, Problem> {
    let app = call.app;
    let own =
        CycleFilter { requester: Some(call.bearer.name.clone()), dispatched: true, ..CycleFilter::default() };
    let heads = app.ledger.cycles(&app.timeline, &own, Some(RECENT))?;
    let receipts = heads.into_iter().filter_map(|head| app.receipt(head.id).ok());
    Ok(receipts.filter(|receipt| receipt.host == app.name && receipt.parent.is_none()).collect())
}

fn folder_of(receipt: &Receipt) -> String {
    let cwd = &receipt.config.requested.cwd;
    receipt
        .worktree
        .as_ref()
        .map_or(cwd.clone(), |worktree| worktree.original_of(cwd))
        .components()
        .as_path()
        .display()
        .to_string()
}

/// `others` are the cycles on the page, whose folders are offered too.
pub fn new_task<'a>(
    call: &Call<'_>,
    others: impl Iterator<Item = &'a Receipt>,
    open: bool,
) -> Result<Markup, Problem> {
    let (app, own) = (call.app, own_cycles(call)?);
    let workers = spine_cycles::workers::workers(&app.timeline).unwrap_or_default();
    let targets: BTreeSet<&str> = workers
        .iter()
        .flat_map(|worker| worker.beat.offer.labels.iter().chain([&worker.beat.host]))
        .map(String::as_str)
        .collect();
    let remote = workers.iter().flat_map(|worker| worker.beat.offer.agents.keys());
    let agents: BTreeSet<&str> = app.agents.keys().chain(remote).map(String::as_str).collect();
    let mut folders: BTreeSet<String> = own.iter().map(folder_of).collect();
    folders.extend(
        others
            .filter(|receipt| receipt.host == app.name && receipt.status != Status::Imported)
            .map(folder_of),
    );
    // A folder that is filled in would override an agent's own.
    let some_have_folders = app.agents.values().any(|agent| agent.cwd.is_some());
    let here = env::current_dir().unwrap_or_default().display().to_string();
    let is_asked_for = call.query.get("new").is_some();
    Ok(html! {
        details.card #new open[open || is_asked_for] {
            summary data-key="n" { "New task" }
            form.stack method="post" action="/cycles" data-act {
                label { span.unseen { "Task" } textarea name="prompt" rows="3" required autofocus[is_asked_for] placeholder="What should the agent do?" {} }
                .fields {
                    (choice("agent", "Agent", None, agents, Some(own.first().map_or("codex", |receipt| &receipt.agent))))
                    @if !targets.is_empty() { (choice("on", "Host or label", Some("this server"), targets, None)) }
                    label.wide {
                        "Folder"
                        input name="cwd" list="folders" autocapitalize="none" spellcheck="false"
                            value=[own.first().filter(|_| !some_have_folders).map(folder_of)]
                            placeholder={ @if some_have_folders { "the agent's own, or else " } (here) };
                    }
                    (fields::checks())
                }
                datalist #folders { @for folder in &folders { option value=(folder); } }
                details { summary { "More options" } (fields::options("as configured")) }
                p.buttons { button.primary { "Dispatch" } }
            }
        }
    })
}
