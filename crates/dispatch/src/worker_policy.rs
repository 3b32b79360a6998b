//! The `[worker]` table, and how a task from elsewhere is held to it.

use std::{num::NonZeroU64, path::PathBuf};

use serde::Deserialize;
use spine_core::{
    Approvals, Error, Links, Request, Result, Sandbox, fold::Record, kinds::check_name, offer::Offer,
    target::Feature,
};
use spine_runner::Machine;

use crate::{follow_up::continuation, resolve::resolve, task::Task, validate::folder};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct WorkerConfig {
    /// The host's name, if not the machine's own. A worker's role names it instead.
    pub name: Option<String>,
    /// By default, its role's.
    pub labels: Option<Vec<String>>,
    pub agents: Vec<String>,
    pub folders: Vec<PathBuf>,
    pub sandbox: Option<Sandbox>,
    pub approvals: Option<Approvals>,
    pub network: bool,
    pub heartbeat_seconds: Option<NonZeroU64>,
}

/// Nothing is offered by default: the config must name the agents and the folders.
pub(crate) fn offer(machine: &Machine, config: &WorkerConfig) -> Result<Offer> {
    let file = machine.home.config_file.display();
    if config.agents.is_empty() || config.folders.is_empty() {
        return Err(Error::new("this machine's config offers no agent, or no folder, to the fleet").hint(
            format!("Add to {file}:\n    [worker]\n    agents = [\"codex\"]\n    folders = [\"/srv/app\"]"),
        ));
    }
    let role = machine.timeline.shared().and_then(|shared| shared.role.as_ref());
    let labels = config.labels.clone().or(role.map(|role| role.labels.clone())).unwrap_or_default();
    for name in labels.iter().chain([&machine.name]) {
        check_name(name)?;
    }
    if let Some(name) = config.name.as_ref().filter(|name| **name != machine.name) {
        return Err(Error::new(format!(
            "the database's URL is that of {}, and the config names {name}",
            machine.name
        ))
        .hint("Each machine needs the URL that `spine db role add` made for it."));
    }
    if let Some(label) = labels.iter().find(|label| role.is_some_and(|role| !role.labels.contains(label))) {
        return Err(Error::new(format!("this host's role does not have the label `{label}`"))
            .hint(format!("The owner can grant it: spine db role add {} --label {label}", machine.name)));
    }
    let sandbox = config.sandbox.unwrap_or(Sandbox::WorkspaceWrite);
    let agents = config.agents.iter().map(|name| Ok((name.clone(), machine.agent(name)?.driver)));
    Ok(Offer {
        labels,
        agents: agents.collect::<Result<_>>()?,
        folders: config.folders.iter().map(|dir| folder(dir, "[worker] folders")).collect::<Result<_>>()?,
        sandbox,
        features: features(machine)?,
        // An approval lets a command out of the sandbox.
        approvals: config.approvals.unwrap_or(if sandbox.confines() {
            Approvals::Deny
        } else {
            Approvals::Allow
        }),
        network: config.network || !sandbox.confines(),
    })
}

/// A sent cycle as this host would run it. What it asks beyond the offer is refused, and defaults are cut to fit.
pub(crate) fn accept(machine: &Machine, offer: &Offer, sent: &Record, asked: &Request) -> Result<Task> {
    let refuse = |why: Option<String>| why.map_or(Ok(()), |why| Err(Error::new(why)));
    refuse(offer.refusal(asked))?;
    spine_cycles::require_whole_task(&machine.timeline, sent.id)?;
    let (queued, agent) = (&sent.queued, asked.agent.as_deref().unwrap_or(offer.usual_agent()));
    let request = Request {
        prompt: queued.spec.prompt.clone(),
        ..within_offer(machine, offer, asked, queued.links.continues.is_none())
    };
    let mut task = match queued.links.continues {
        Some(of) => continuation(machine, sent.id, of, request, &queued.requested_by)?,
        None => resolve(machine, sent.id, request, Links::default(), &queued.requested_by)?,
    };
    refuse(task.queued.links.on.as_ref().map(|host| format!("that conversation is on {host}")))?;
    // Again, now that links are followed and a continued cycle has handed down its settings.
    refuse(offer.refusal(&Request::of_spec(&task.queued.spec)))?;
    (task.queued.links.on, task.queued.links.retries) = (queued.links.on.clone(), queued.links.retries);
    machine.ledger.admit(&machine.timeline, agent, &queued.requested_by).map(|()| task)
}

/// A request with this host's paths, and with defaults that fit the offer. A continued cycle keeps its folder, and so has no
/// `needs_folder`.
pub fn within_offer(machine: &Machine, offer: &Offer, asked: &Request, needs_folder: bool) -> Request {
    let agent = asked.agent.as_deref().unwrap_or(offer.usual_agent());
    let config = machine.agents.get(agent).cloned().unwrap_or_default();
    let approvals_count = offer.agents.get(agent).is_none_or(|driver| driver.approvals_lift_sandbox());
    let usual_approvals = if approvals_count { config.approvals } else { None };
    let usual_folder = if needs_folder { config.cwd.or(offer.folders.first().cloned()) } else { None };
    Request {
        agent: Some(agent.to_owned()),
        on: None,
        cwd: asked.cwd.as_ref().map(|cwd| offer.locate(cwd)).or(usual_folder),
        hidden_files: asked.hidden_files.as_ref().map(|folder| offer.locate(folder)),
        add_dirs: asked.add_dirs.as_ref().map(|dirs| dirs.iter().map(|dir| offer.locate(dir)).collect()),
        sandbox: asked.sandbox.or(Some(config.sandbox.unwrap_or(Sandbox::WorkspaceWrite).min(offer.sandbox))),
        network: asked.network.or(Some(config.network == Some(true) && offer.network)),
        approvals: asked.approvals.or(usual_approvals.map(|usual| usual.min(offer.approvals))),
        attended: asked.attended && offer.approvals >= Approvals::Ask,
        ..asked.clone()
    }
}

/// The features that this worker can use. A role may claim a cycle that needs one only on an upgraded database.
pub(crate) fn features(machine: &Machine) -> Result<Vec<String>> {
    if let Some(database) = machine.timeline.shared()
        && machine.has_role()
        && database.needs_upgrade()?
    {
        return Ok(Vec::new());
    }
    Ok(Feature::WORDS.iter().map(|word| (*word).to_owned()).collect())
}
