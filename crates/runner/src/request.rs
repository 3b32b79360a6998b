//! From what someone asked for to a whole, valid task. Every front door goes through here.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use rustix::fs::{Access, access};
use spine_core::{
    Approvals, CycleId, CycleSpec, DriverKind, Error, Fact, Links, Request, Result, Sandbox, Settings, Usd,
    kinds::{ChatWatches, CycleQueued, Destination},
    time::Limit,
};

use crate::{
    Host,
    outbox::Delivery,
    workspace::{self, Repository},
};

pub const MAX_PROMPT_BYTES: usize = 1 << 20;
pub(crate) const USUAL_TIMEOUT: Limit = Limit::minutes(30);
pub(crate) const USUAL_IDLE_TIMEOUT: Limit = Limit::minutes(10);

/// A cycle that is ready to be dispatched.
pub struct Task {
    pub id: CycleId,
    pub queued: CycleQueued,
    /// A chat that is shown it.
    pub notify: Option<Destination>,
    pub(crate) deliveries: Vec<Delivery>,
    /// It is for a worker, and all that would take it are silent.
    pub(crate) unheard: bool,
}

impl Task {
    pub(crate) fn watch(&self) -> Option<Fact> {
        let watch = ChatWatches { to: self.notify.clone()?, reply_to: None, heard: None };
        Some(watch.into_fact(self.id, spine_timeline::now()))
    }
}

impl Host {
    pub fn resolve(&self, request: Request, by: &str) -> Result<Task> {
        self.resolve_as(self.new_id(), request, Links::default(), by)
    }

    pub(crate) fn resolve_as(
        &self,
        id: CycleId,
        mut request: Request,
        mut links: Links,
        by: &str,
    ) -> Result<Task> {
        if let Some(on) = request.on.take() {
            return self.resolve_for(on, id, request, links, by);
        }
        let agent = self.agent(request.agent.as_deref().unwrap_or("codex"))?;
        let config = agent.config;
        let sandbox = request.sandbox.or(config.sandbox).unwrap_or(Sandbox::WorkspaceWrite);
        let mut cwd = folder(&request.cwd.or(config.cwd).unwrap_or_else(|| ".".into()), "--cwd")?;
        if sandbox == Sandbox::WorkspaceWrite && !request.worktree && access(&cwd, Access::WRITE_OK).is_err()
        {
            return Err(Error::new(format!("you cannot write to {}", cwd.display()))
                .hint("Change its permissions, or use --sandbox read-only."));
        }
        let add_dirs = request.add_dirs.unwrap_or(if sandbox == Sandbox::ReadOnly {
            Vec::new()
        } else {
            config.add_dirs
        });
        let mut add_dirs = add_dirs.iter().map(|dir| folder(dir, "--add-dir")).collect::<Result<Vec<_>>>()?;
        add_dirs.retain(|dir| *dir != cwd);
        add_dirs.sort();
        add_dirs.dedup();
        if request.commit {
            Repository::required(&cwd, "--commit")?;
        }
        links.project = links.project.map_or_else(|| workspace::root_of(&cwd), Ok).map(Some)?;
        let mut worktree = None;
        if request.worktree {
            (worktree, cwd) = self
                .plan_worktree(id, &cwd, links.project.as_deref())
                .map(|(worktree, cwd)| (Some(worktree), cwd))?;
        }
        let usual_approvals = match agent.driver {
            // It asks about every command, and no answer can widen the sandbox around it.
            DriverKind::Acp => Approvals::Allow,
            _ if request.attended => Approvals::Ask,
            _ => Approvals::Deny,
        };
        let mut checks = config.checks;
        checks.retain(|check| !request.checks.contains(check));
        checks.extend(request.checks);
        let spec = CycleSpec {
            agent: agent.name,
            driver: agent.driver,
            prompt: request.prompt,
            settings: Settings {
                sandbox,
                network: request.network.unwrap_or(config.network) || !sandbox.confines(),
                add_dirs,
                cwd,
                model: request.model.or(config.model),
                effort: request.effort.or(config.effort),
                approvals: request.approvals.or(config.approvals).unwrap_or(usual_approvals),
            },
            params: request.params,
            checks,
            trust_checks: request.trust_checks,
            fix: request.fix.unwrap_or(0),
            timeout: request.timeout.or(config.timeout).unwrap_or(USUAL_TIMEOUT),
            idle_timeout: request.idle_timeout.or(config.idle_timeout).unwrap_or(USUAL_IDLE_TIMEOUT),
            budget_usd: request.budget_usd.or(config.budget),
            commit: request.commit,
            after: Vec::new(),
            from: None,
            worktree,
        };
        validate(&spec)?;
        // A configured command runs beside the config, where no sandboxed agent can have replaced it.
        let beside_config = self.home.config_file.parent().unwrap_or(&self.home.data);
        let configured = self
            .policy
            .on_finish
            .iter()
            .chain(&config.on_finish)
            .map(|target| Delivery::to(target, beside_config.to_owned()));
        let own = request
            .on_finish
            .iter()
            .map(|target| Delivery::to(target, env::current_dir().unwrap_or_default()));
        let queued = CycleQueued { spec, links, host: self.name.clone(), requested_by: by.to_owned() };
        Ok(Task {
            id,
            queued,
            deliveries: configured.chain(own).collect::<Result<_>>()?,
            notify: None,
            unheard: false,
        })
    }
}

/// Refuses what could not work, and options that would silently do nothing.
pub(crate) fn validate(spec: &CycleSpec) -> Result<()> {
    let blank = |text: &String| text.trim().is_empty();
    let settings = &spec.settings;
    let faults = [
        (
            blank(&spec.prompt),
            "the prompt is empty",
            "Say what the agent should do: spine run \"fix the failing test\"",
        ),
        (
            spec.prompt.len() > MAX_PROMPT_BYTES,
            "the prompt is over the limit of 1 MiB",
            "Put the material in a file, and tell the agent to read it.",
        ),
        (
            spec.checks.iter().any(blank),
            "a check is empty, so it would always pass",
            "Give --check a command, or leave it out.",
        ),
        (spec.fix > 0 && spec.checks.is_empty(), "--fix has no check to fix", "Add --check CMD."),
        (
            settings.model.iter().chain(&settings.effort).any(blank),
            "the model or effort is empty",
            "Name one, or leave the option out.",
        ),
        (
            spec.budget_usd == Some(Usd::ZERO),
            "a budget of $0 allows no model call",
            "Raise --budget, or leave it out for no limit.",
        ),
        (
            settings.sandbox == Sandbox::ReadOnly && !settings.add_dirs.is_empty(),
            "--add-dir makes a folder writable, and read-only allows no writes",
            "Use --sandbox workspace-write. Every level can already read that folder.",
        ),
    ];
    match faults.into_iter().find(|(found, ..)| *found) {
        Some((_, message, next_step)) => Err(Error::new(message).hint(next_step)),
        None => Ok(()),
    }
}

/// Agents accept a folder that does not exist, and fail only at their first command.
pub(crate) fn folder(path: &Path, option: &str) -> Result<PathBuf> {
    let problem = match fs::canonicalize(path) {
        Ok(real) if !real.is_dir() => "is not a folder".to_owned(),
        Ok(real) if real.to_str().is_none() => "has a name that is not UTF-8".to_owned(),
        Ok(real) => return Ok(real),
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => "does not exist".to_owned(),
        Err(cause) => format!("cannot be opened: {cause}"),
    };
    Err(Error::new(format!("{} {problem}", path.display()))
        .hint(format!("Give {option} a folder that exists.")))
}
