//! From what someone asked for to a whole, valid task.

use std::{
    env,
    path::{Path, PathBuf},
};

use rustix::fs::{Access, access};
use spine_agents::AgentConfig;
use spine_core::{CycleId, Error, Links, Request, Result, Sandbox, kinds::CycleQueued, spec::Worktree};
use spine_runner::{Home, Machine};
use spine_workspace::{Repository, root_of, worktree::required_commit};

use crate::{
    dependencies,
    send::resolve_for_worker,
    task::{Delivery, Task},
    validate::{folder, validate},
};

pub(crate) fn resolve(
    machine: &Machine,
    id: CycleId,
    mut request: Request,
    mut links: Links,
    by: &str,
) -> Result<Task> {
    if let Some(on) = request.on.take() {
        return resolve_for_worker(machine, on, id, request, links, by);
    }
    let agent = machine.agent(request.agent.as_deref().unwrap_or("codex"))?;
    let deliveries = deliveries(machine, &agent.config, &request);
    let mut request = with_agents_defaults(request, agent.config);
    let mut cwd = folder(request.cwd.as_deref().unwrap_or(Path::new(".")), "--cwd")?;
    if request.from.is_some() {
        Repository::required(&cwd, "--from")?;
    }
    dependencies::resolve(machine, &mut request, Some(&cwd))?;
    let writes_here = request.sandbox == Some(Sandbox::WorkspaceWrite) && !request.worktree;
    if writes_here && access(&cwd, Access::WRITE_OK).is_err() {
        return Err(Error::new(format!("you cannot write to {}", cwd.display()))
            .hint("Change its permissions, or use --sandbox read-only."));
    }
    let mut add_dirs =
        request.add_dirs.iter().flatten().map(|dir| folder(dir, "--add-dir")).collect::<Result<Vec<_>>>()?;
    add_dirs.retain(|dir| *dir != cwd);
    add_dirs.sort();
    add_dirs.dedup();
    if request.commit {
        Repository::required(&cwd, "--commit")?;
    }
    let project = links.project.take().map_or_else(|| root_of(&cwd), Ok)?;
    let mut worktree = None;
    if request.worktree {
        let (planned, inside) = plan_worktree(&machine.home, id, &cwd, &project, request.from.as_deref())?;
        (worktree, cwd) = (Some(planned), inside);
    }
    let spec = Request { cwd: Some(cwd), add_dirs: Some(add_dirs), ..request }.into_spec(
        agent.name,
        agent.driver,
        worktree,
    )?;
    validate(&spec)?;
    let links = Links { project: Some(project), ..links };
    let queued = CycleQueued { spec, links, host: machine.name.clone(), requested_by: by.to_owned() };
    Ok(Task { id, queued, deliveries: deliveries?, workers_are_silent: false })
}

fn with_agents_defaults(request: Request, config: AgentConfig) -> Request {
    let sandbox = request.sandbox.or(config.sandbox).unwrap_or(Sandbox::WorkspaceWrite);
    let usual_dirs = if sandbox == Sandbox::ReadOnly { Vec::new() } else { config.add_dirs };
    let mut checks = config.checks;
    checks.retain(|check| !request.checks.contains(check));
    checks.extend_from_slice(&request.checks);
    Request {
        cwd: request.cwd.or(config.cwd),
        model: request.model.or(config.model),
        effort: request.effort.or(config.effort),
        sandbox: Some(sandbox),
        approvals: request.approvals.or(config.approvals),
        network: request.network.or(Some(config.network)),
        add_dirs: request.add_dirs.or(Some(usual_dirs)),
        checks,
        timeout: request.timeout.or(config.timeout),
        idle_timeout: request.idle_timeout.or(config.idle_timeout),
        budget_usd: request.budget_usd.or(config.budget),
        ..request
    }
}

/// Where a cycle asked to run in `cwd` gets its worktree, and the folder in it that stands for `cwd`. The worktree
/// itself, and its base, come when the cycle starts.
fn plan_worktree(
    home: &Home,
    id: CycleId,
    cwd: &Path,
    project: &Path,
    from: Option<&str>,
) -> Result<(Worktree, PathBuf)> {
    let Repository { top, head, .. } = Repository::required(cwd, "--worktree")?;
    if head.is_none() {
        return Err(Error::new("--worktree needs a commit to branch from").hint("Make a first commit."));
    }
    let path = home.worktrees().join(id.to_string());
    let inside = path.join(cwd.strip_prefix(&top).unwrap_or(Path::new(""))).components().collect();
    let mut worktree =
        Worktree { repository: top, path, branch: format!("spine/{}", id.short()), base: String::new() };
    // Another cycle's worktree may be gone by the time that this one starts, or is merged.
    if worktree.repository.starts_with(home.worktrees()) {
        let revision = from.unwrap_or("HEAD");
        if revision.parse::<CycleId>().is_err() {
            worktree.base = required_commit(&worktree.repository, revision)?;
        }
        worktree.repository = project.to_owned();
    }
    Ok((worktree, inside))
}

fn deliveries(machine: &Machine, agent: &AgentConfig, request: &Request) -> Result<Vec<Delivery>> {
    // A configured command runs beside the config, where no sandboxed agent can have replaced it.
    let beside_config = machine.home.config_file.parent().unwrap_or(&machine.home.data);
    let configured =
        machine.cycles.on_finish.iter().chain(&agent.on_finish).map(|target| delivery(target, beside_config));
    let here = env::current_dir().unwrap_or_default();
    configured.chain(request.on_finish.iter().map(|target| delivery(target, &here))).collect()
}

/// To a URL, or else to a shell command that runs in `cwd`.
fn delivery(target: &str, cwd: &Path) -> Result<Delivery> {
    let refuse = |why: String| {
        Error::new(format!("an on_finish target {why}"))
            .hint("Give a shell command, or an http or https URL.")
    };
    match target.trim() {
        "" => Err(refuse("is empty".to_owned())),
        url if url.starts_with("http://") || url.starts_with("https://") => match reqwest::Url::parse(url) {
            Ok(_) => Ok(Delivery::Webhook { url: url.to_owned() }),
            Err(cause) => Err(refuse(format!("is not a URL: {cause}"))),
        },
        command => Ok(Delivery::Command { command: command.to_owned(), cwd: cwd.to_owned() }),
    }
}
