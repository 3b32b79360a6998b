//! The form for a new task, and what it and a cycle's controls post to.

use std::{collections::BTreeSet, env, path::Path};

use axum::{
    http::StatusCode,
    response::{IntoResponse, Redirect},
};
use maud::{Markup, html};
use spine_core::{Data, Receipt, Status, job::JobId};
use spine_timeline::derived::CycleFilter;

use super::{
    advice, fields,
    parts::{choice, cycle_url, job_url},
};
use crate::{
    actions,
    call::{Answer, Call, Params},
    job_actions,
    problem::{Problem, Refuse},
};

/// The folders of this many of the viewer's cycles are offered.
const RECENT: usize = 20;

pub fn dispatch(call: &Call<'_>) -> Answer {
    let form = Params::parse(call.body);
    let task = task(call, &form)?;
    if let Some(label) = fields::only_for_jobs(&task) {
        return Err(Problem::bad(format!("“{label}” is for a job. Press Ship, or leave it empty.")));
    }
    let accepted = actions::dispatch(call, task, form.get("key"), true).map_err(advice::for_page)?;
    Ok(Redirect::to(&cycle_url(accepted.id)).into_response())
}

pub fn act(call: &Call<'_>) -> Answer {
    let form = Params::parse(call.body);
    let (id, new) =
        actions::act(call, fields::posted(&form)?, form.get("key"), true).map_err(advice::for_page)?;
    Ok(Redirect::to(&cycle_url(new.map_or(id, |new| new.id))).into_response())
}

pub fn ship(call: &Call<'_>) -> Answer {
    let form = Params::parse(call.body);
    to_job(job_actions::ship(call, task(call, &form)?, form.get("key"), true).map(|shipped| shipped.id))
}

pub fn merge(call: &Call<'_>) -> Answer {
    let mut fields = fields::posted(&Params::parse(call.body))?;
    // In a form, `commit` is a task's switch.
    let shown = fields
        .remove("shown")
        .ok_or_else(|| Problem::bad("The form names no commit. Load the page again."))?;
    fields.insert("commit".to_owned(), shown);
    to_job(job_actions::merge(call, fields))
}

pub fn act_on_job(call: &Call<'_>) -> Answer {
    let action = call.part("action").parse().refuse(StatusCode::NOT_FOUND, call.app)?;
    to_job(job_actions::act(call, action, fields::posted(&Params::parse(call.body))?, true))
}

fn to_job(done: Result<JobId, Problem>) -> Answer {
    Ok(Redirect::to(&job_url(done.map_err(advice::for_page)?)).into_response())
}

/// A project stands for its folder.
fn task(call: &Call<'_>, form: &Params) -> Result<Data, Problem> {
    let mut fields = fields::posted(form)?;
    if let Some(name) = form.get("project") {
        let project = call
            .app
            .projects
            .get(name)
            .ok_or_else(|| Problem::bad("That project is no longer in the config. Choose another."))?;
        fields.remove("project");
        fields.insert("cwd".to_owned(), project.path.to_string_lossy().into());
    }
    Ok(fields)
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
    let last_folder = own.first().map(folder_of);
    let last_project = app
        .projects
        .iter()
        .find(|(_, project)| last_folder.as_ref().is_none_or(|folder| project.path == Path::new(folder)));
    // A project may name its own agent.
    let (no_agent, agent) = if app.projects.is_empty() {
        (None, Some(own.first().map_or("codex", |receipt| &receipt.agent)))
    } else {
        (Some("as configured"), None)
    };
    let is_asked_for = call.query.get("new").is_some();
    Ok(html! {
        details.card #new open[open || is_asked_for] {
            summary data-key="n" { "New task" }
            form.stack method="post" action="/cycles" data-act {
                label { span.unseen { "Task" } textarea name="prompt" rows="3" required autofocus[is_asked_for] placeholder="What should the agent do?" {} }
                .fields {
                    @if !app.projects.is_empty() {
                        (choice("project", "Project", Some("another folder"), app.projects.keys().map(String::as_str), last_project.map(|(name, _)| name.as_str())))
                    }
                    (choice("agent", "Agent", no_agent, agents, agent))
                    @if !targets.is_empty() { (choice("on", "Host or label", Some("this server"), targets, None)) }
                    label.wide.folder {
                        "Folder"
                        input name="cwd" list="folders" autocapitalize="none" spellcheck="false"
                            value=[last_folder.filter(|_| !some_have_folders)]
                            placeholder={ @if some_have_folders { "the agent's own, or else " } (here) };
                    }
                    (fields::checks())
                }
                datalist #folders { @for folder in &folders { option value=(folder); } }
                details { summary { "More options" } (fields::options("as configured")) }
                details { summary { "Shipping options" } (fields::shipping()) }
                p.buttons {
                    button.primary { "Dispatch" }
                    button.primary formaction="/jobs" { "Ship" }
                    span.dim { "Ship builds on a branch, proves the change, and has it ready to merge." }
                }
            }
        }
    })
}
