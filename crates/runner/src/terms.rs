//! The `[worker]` table, and how a task from elsewhere is held to it.

use std::{num::NonZeroU64, path::PathBuf};

use serde::Deserialize;
use spine_core::{
    Approvals, CycleSpec, DriverKind, Error, Links, Request, Result, Sandbox, fold::Record,
    kinds::check_name, offer::Offer,
};

use crate::{Host, Task, request::folder};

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

impl Host {
    /// Nothing is offered by default: the config must name the agents and the folders.
    pub(crate) fn offer(&self, config: &WorkerConfig) -> Result<Offer> {
        let file = self.home.config_file.display();
        if config.agents.is_empty() || config.folders.is_empty() {
            return Err(Error::new("this machine's config offers no agent, or no folder, to the fleet")
                .hint(format!(
                    "Add to {file}:\n    [worker]\n    agents = [\"codex\"]\n    folders = [\"/srv/app\"]"
                )));
        }
        let role = self.timeline.shared().and_then(|shared| shared.role.as_ref());
        let labels = config.labels.clone().or(role.map(|role| role.labels.clone())).unwrap_or_default();
        labels.iter().chain([&self.name]).try_for_each(|name| check_name(name))?;
        if let Some(name) = config.name.as_ref().filter(|name| **name != self.name) {
            return Err(Error::new(format!(
                "the database's URL is that of {}, and the config names {name}",
                self.name
            ))
            .hint("Each machine needs the URL that `spine db role add` made for it."));
        }
        if let Some(label) = labels.iter().find(|label| role.is_some_and(|role| !role.labels.contains(label)))
        {
            return Err(Error::new(format!("this host's role does not have the label `{label}`"))
                .hint(format!("The owner can grant it: spine db role add {} --label {label}", self.name)));
        }
        let sandbox = config.sandbox.unwrap_or(Sandbox::WorkspaceWrite);
        let agents = config.agents.iter().map(|name| Ok((name.clone(), self.agent(name)?.driver)));
        Ok(Offer {
            labels,
            agents: agents.collect::<Result<_>>()?,
            folders: config
                .folders
                .iter()
                .map(|dir| folder(dir, "[worker] folders"))
                .collect::<Result<_>>()?,
            sandbox,
            features: Vec::new(),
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
    pub(crate) fn accept(&self, offer: &Offer, sent: &Record, asked: &Request) -> Result<Task> {
        let refuse = |why: Option<String>| why.map_or(Ok(()), |why| Err(Error::new(why)));
        refuse(offer.refusal(asked))?;
        let (queued, agent) = (&sent.queued, asked.agent.as_deref().unwrap_or(offer.usual_agent()));
        let config = self.agents.get(agent).cloned().unwrap_or_default();
        let is_acp = offer.agents.get(agent) == Some(&DriverKind::Acp);
        let mut request = Request {
            prompt: queued.spec.prompt.clone(),
            agent: Some(agent.to_owned()),
            on: None,
            cwd: asked.cwd.as_ref().map(|cwd| offer.locate(cwd)),
            add_dirs: asked.add_dirs.as_ref().map(|dirs| dirs.iter().map(|dir| offer.locate(dir)).collect()),
            sandbox: asked
                .sandbox
                .or(Some(config.sandbox.unwrap_or(Sandbox::WorkspaceWrite).min(offer.sandbox))),
            network: asked.network.or(Some(config.network && offer.network)),
            approvals: asked
                .approvals
                .or(config.approvals.filter(|_| !is_acp).map(|usual| usual.min(offer.approvals))),
            attended: asked.attended && offer.approvals >= Approvals::Ask,
            ..asked.clone()
        };
        let mut task = match queued.links.continues {
            Some(of) => self.continuation_as(sent.id, of, request, &queued.requested_by)?,
            None => {
                request.cwd = request.cwd.or(config.cwd).or(offer.folders.first().cloned());
                self.resolve_as(sent.id, request, Links::default(), &queued.requested_by)?
            }
        };
        refuse(task.queued.links.on.as_ref().map(|host| format!("that conversation is on {host}")))?;
        // Again, now that links are followed and a continued cycle has handed down its settings.
        refuse(offer.refusal(&asked_by(&task.queued.spec)))?;
        (task.queued.links.on, task.queued.links.retries) = (queued.links.on.clone(), queued.links.retries);
        self.ledger.admit(&self.timeline, agent, &queued.requested_by).map(|()| task)
    }
}

/// The parts of a spec that an offer limits.
fn asked_by(spec: &CycleSpec) -> Request {
    let (spec, settings) = (spec.clone(), spec.settings.clone());
    Request {
        agent: Some(spec.agent),
        cwd: Some(
            spec.worktree
                .as_ref()
                .map_or(settings.cwd.clone(), |worktree| worktree.original_of(&settings.cwd)),
        ),
        add_dirs: Some(settings.add_dirs),
        sandbox: Some(settings.sandbox),
        approvals: Some(settings.approvals),
        network: Some(settings.network),
        checks: spec.checks,
        trust_checks: spec.trust_checks,
        params: spec.params,
        commit: spec.commit,
        worktree: spec.worktree.is_some(),
        ..Request::default()
    }
}
