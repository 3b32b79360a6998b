//! The forms that dispatch and control cycles, and what they post to.

use std::{collections::BTreeSet, env};

use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};
use serde_json::Value;
use spine_core::{
    Approvals, Data, Receipt, Sandbox, Status,
    text::{exposed, printable},
};

use super::parts::{choice, cycle_url};
use crate::{
    actions,
    call::{Answer, Call, Params},
};

pub fn dispatch(call: &Call<'_>) -> Answer {
    let (fields, key) = posted(call);
    let accepted = actions::dispatch(call, fields, key.as_deref(), true)?;
    Ok(Redirect::to(&cycle_url(accepted.id)).into_response())
}

pub fn act(call: &Call<'_>) -> Answer {
    let (fields, key) = posted(call);
    let (id, new) = actions::act(call, fields, key.as_deref(), true)?;
    Ok(Redirect::to(&cycle_url(new.map_or(id, |new| new.id))).into_response())
}

/// A form's fields as the API's, and its idempotency key.
fn posted(call: &Call<'_>) -> (Data, Option<String>) {
    let form = Params::parse(call.body);
    let fields = form.0.iter().filter(|(name, _)| name != "key").map(|(name, text)| {
        let text = text.replace("\r\n", "\n");
        let value = match name.as_str() {
            "prompt" | "text" => text.into(),
            "checks" | "hidden_checks" => {
                text.lines().map(str::trim).filter(|line| !line.is_empty()).collect()
            }
            "after" => text.split([',', ' ']).map(str::trim).filter(|word| !word.is_empty()).collect(),
            "labels" | "guard" | "unguard" => {
                text.split(',').map(str::trim).filter(|label| !label.is_empty()).collect()
            }
            "network" | "commit" | "worktree" | "prove" | "may_decline" => Value::Bool(true),
            "fix" => text.trim().parse::<u32>().map_or_else(|_| text.as_str().into(), Value::from),
            _ => text.trim().into(),
        };
        (name.clone(), value)
    });
    (fields.collect(), form.text("key"))
}

pub fn new_task<'a>(call: &Call<'_>, recent: impl Iterator<Item = &'a Receipt>, open: bool) -> Markup {
    let recent: Vec<&Receipt> = recent
        .filter(|receipt| receipt.status != Status::Imported && receipt.host == call.app.name)
        .collect();
    let latest = recent.iter().max_by_key(|receipt| receipt.queued_at);
    let folder = |receipt: &Receipt| {
        let folder =
            receipt.worktree.as_ref().map_or(&receipt.config.requested.cwd, |worktree| &worktree.repository);
        folder.display().to_string()
    };
    let workers = spine_cycles::workers::workers(&call.app.timeline).unwrap_or_default();
    let targets: BTreeSet<&str> = workers
        .iter()
        .flat_map(|worker| worker.beat.offer.labels.iter().chain([&worker.beat.host]))
        .map(String::as_str)
        .collect();
    let remote = workers.iter().flat_map(|worker| worker.beat.offer.agents.keys());
    let agents: BTreeSet<&str> = call.app.agents.keys().chain(remote).map(String::as_str).collect();
    let folders: BTreeSet<String> = recent.iter().map(|receipt| folder(receipt)).collect();
    // A folder that is filled in would override an agent's own.
    let some_have_folders = call.app.agents.values().any(|agent| agent.cwd.is_some());
    let here = env::current_dir().unwrap_or_default().display().to_string();
    let text = |name: &str, label: &str, example: &str| html! { label { (label) input name=(name) placeholder=(example) autocapitalize="none"; } };
    html! {
        details.card #new open[open] {
            summary data-key="n" { "New task" }
            form.stack method="post" action="/cycles" data-act {
                label { span.unseen { "Task" } textarea name="prompt" rows="3" required placeholder="What should the agent do?" {} }
                .fields {
                    (choice("agent", "Agent", None, agents, Some(latest.map_or("codex", |receipt| &receipt.agent))))
                    @if !targets.is_empty() { (choice("on", "Host or label", Some("this server"), targets, None)) }
                    label.wide {
                        "Folder"
                        input name="cwd" list="folders" autocapitalize="none" spellcheck="false"
                            value=[latest.filter(|_| !some_have_folders).map(|receipt| folder(receipt))]
                            placeholder={ @if some_have_folders { "the agent's own, or else " } (here) };
                    }
                    label.wide { "Checks, one a line" textarea.mono name="checks" rows="1" placeholder="npm test" autocapitalize="none" spellcheck="false" {} }
                }
                datalist #folders { @for folder in &folders { option value=(folder); } }
                details {
                    summary { "More options" }
                    .fields {
                        (choice("sandbox", "Sandbox", Some("the agent's own"), Sandbox::WORDS.iter().copied(), None))
                        (choice("approvals", "Approvals", Some("the agent's own, or ask"), Approvals::WORDS.iter().copied(), None))
                        (text("model", "Model", "")) (text("effort", "Effort", "high"))
                        (text("budget_usd", "Budget in dollars", "5")) (text("timeout", "Time limit", "30m"))
                        label { "Tries at fixing a check" input name="fix" type="number" min="0" placeholder="0"; }
                        (text("after", "After these cycles", "7F3K2A, 9QW4ZB")) (text("from", "Branch from", "a revision or a cycle"))
                        (text("labels", "Labels", "checkout, urgent")) (text("message", "Commit message", ""))
                        (choice("require", "Least grade", Some("any"), ["passed", "tested", "proved"], None))
                        (text("guard", "Also guard", "golden/**")) (text("unguard", "It may change", "tests/test_cart.py"))
                        (text("hidden_files", "Hidden files", "a folder"))
                        label.wide { "Hidden tests, one command a line" textarea.mono name="hidden_checks" rows="1" autocapitalize="none" spellcheck="false" {} }
                    }
                    p.switches {
                        @for (name, label) in [("network", "Network"), ("commit", "Commit the result"), ("worktree", "On a branch of its own"), ("prove", "Try the old code too"), ("may_decline", "It may decline")] {
                            label { input type="checkbox" name=(name); " " (label) }
                        }
                    }
                }
                p.buttons { button.primary { "Dispatch" } }
            }
        }
    }
}

fn action(receipt: &Receipt, name: &str) -> String {
    format!("{}/{name}", cycle_url(receipt.id))
}

pub fn approvals(receipt: &Receipt, may_act: bool) -> Markup {
    html! {
        @for request in &receipt.approvals.pending {
            section.card.ask id={ "ask-" (request.approval_id) } aria-label="Approval" {
                h2 { "Waiting for your approval" }
                pre { (exposed(&request.action)) }
                @if let Some(reason) = &request.reason { p.prose { @if !request.is_for_setup() { span.dim { "The agent says: " } } (printable(reason)) } }
                @if may_act {
                    form.buttons method="post" action=(action(receipt, "approve")) data-act {
                        input type="hidden" name="approval_id" value=(request.approval_id);
                        button.primary { "Approve" }
                        button formaction=(action(receipt, "deny")) { "Deny" }
                    }
                }
            }
        }
    }
}

pub fn stop_or_retry(receipt: &Receipt) -> Markup {
    let (name, label) = if receipt.status.is_final() { ("retry", "Retry") } else { ("cancel", "Cancel") };
    html! { form id=(name) method="post" action=(action(receipt, name)) data-act { button { (label) } } }
}

/// Steers a running cycle and continues a finished one. It is one form, so typed text outlasts the change.
pub fn say(receipt: &Receipt) -> Markup {
    let (name, label, invitation) = match receipt.status.is_final() {
        true => ("continue", "Continue", "Go on with this conversation, as a new cycle"),
        false => ("steer", "Steer", "Say something to the agent while it works"),
    };
    html! {
        form.say method="post" action=(action(receipt, name)) data-act {
            textarea name="text" rows="2" required placeholder=(invitation) aria-label=(invitation) data-key="/" {}
            button { (label) }
        }
    }
}
