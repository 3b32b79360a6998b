//! From what someone asked for to a whole, valid task.

use std::{
    env,
    path::{Path, PathBuf},
};

use rustix::fs::{Access, access};
use spine_agents::{AgentConfig, install::Package};
use spine_core::{
    CycleId, CycleSpec, DriverKind, Error, Links, Request, Result, Sandbox,
    kinds::CycleQueued,
    spec::{ProjectSpec, Worktree},
};
use spine_runner::{Home, Machine, ProjectConfig};
use spine_workspace::{
    Repository, root_of,
    worktree::{has_branch, required_commit},
};

use crate::{
    defaults::{Project, project_of, with_agents, with_projects},
    dependencies,
    send::resolve_for_worker,
    task::{Delivery, Task, delivery},
    validate::{folder, hidden_folder, validate},
};

pub(crate) const USUAL_AGENT: &str = "codex";

pub(crate) fn resolve(
    machine: &Machine,
    id: CycleId,
    mut request: Request,
    links: Links,
    by: &str,
) -> Result<Task> {
    if let Some(on) = request.on.take() {
        return resolve_for_worker(machine, on, id, request, links, by);
    }
    let task = resolve_here(machine, id, request, links, by)?;
    machine.agent(&task.queued.spec.agent).map(|_| task)
}

/// Its agent need not be installed.
pub(crate) fn resolve_here(
    machine: &Machine,
    id: CycleId,
    mut request: Request,
    mut links: Links,
    by: &str,
) -> Result<Task> {
    let mut cwd = folder_for(machine, &request)?;
    let table = if links.outside_projects {
        None
    } else {
        project_of(machine, &original_of(&machine.home, &cwd, links.project.as_deref()))
    };
    let name = request
        .agent
        .clone()
        .or_else(|| table.as_ref()?.config.agent.clone())
        .unwrap_or_else(|| USUAL_AGENT.to_owned());
    let agent = machine.agent_config(&name)?;
    request.agent = Some(name.clone());
    if let Some(table) = &table {
        request = with_projects(request, table, agent, links.parent.is_some());
    }
    let deliveries = deliveries(machine, agent, table.as_ref(), &request);
    let mut request = with_agents(request, agent.clone(), links.parent.is_some());
    if request.from.is_some() {
        Repository::required(&cwd, "--from")?;
    }
    dependencies::resolve(machine, &mut request, Some(&cwd))?;
    let in_worktree = request.worktree == Some(true);
    let writes_here = request.sandbox == Some(Sandbox::WorkspaceWrite) && !in_worktree;
    if writes_here && access(&cwd, Access::WRITE_OK).is_err() {
        return Err(Error::new(format!("you cannot write to {}", cwd.display()))
            .hint("Change its permissions, or use --sandbox read-only."));
    }
    let mut add_dirs =
        request.add_dirs.iter().flatten().map(|dir| folder(dir, "--add-dir")).collect::<Result<Vec<_>>>()?;
    add_dirs.retain(|dir| *dir != cwd);
    add_dirs.sort();
    add_dirs.dedup();
    request.hidden_files = request
        .hidden_files
        .map(|given| hidden_folder(&machine.home, &given, &cwd, &add_dirs))
        .transpose()?;
    let mut commit_branch = None;
    if request.commit == Some(true) {
        let repository = Repository::required(&cwd, "--commit")?;
        if !in_worktree && !cwd.starts_with(machine.home.worktrees()) {
            repository.check_can_commit().map_err(|error| error.about("--commit could not work"))?;
            commit_branch = Some(repository.branch()?);
        }
    }
    let project = links.project.take().map_or_else(|| root_of(&cwd), Ok)?;
    let mut worktree = None;
    if in_worktree {
        let (planned, inside) = plan_worktree(&machine.home, id, &cwd, &project, request.from.as_deref())?;
        (worktree, cwd) = (Some(planned), inside);
    }
    let spec = Request { cwd: Some(cwd), add_dirs: Some(add_dirs), ..request }.into_spec(
        name.clone(),
        driver_of(&name, agent),
        worktree,
    )?;
    let project_settings = table.map(project_settings).transpose()?;
    let spec = CycleSpec { commit_branch, project_settings, ..spec };
    validate(&spec, spec.commits() || spec.settings.cwd.starts_with(machine.home.worktrees()))?;
    let links = Links { project: Some(project), ..links };
    let queued = CycleQueued { spec, links, host: machine.name.clone(), requested_by: by.to_owned() };
    Ok(Task { id, queued, deliveries: deliveries?, workers_are_silent: false })
}

pub(crate) fn folder_for(machine: &Machine, request: &Request) -> Result<PathBuf> {
    let usual = &machine.agent_config(request.agent.as_deref().unwrap_or(USUAL_AGENT))?.cwd;
    folder(request.cwd.as_deref().or(usual.as_deref()).unwrap_or(Path::new(".")), "--cwd")
}

/// One with no driver is refused when its program is looked for.
pub(crate) fn driver_of(name: &str, agent: &AgentConfig) -> DriverKind {
    agent.driver.or(Package::named(name).map(|package| package.driver)).unwrap_or(DriverKind::Codex)
}

/// The folder of `repository` that `folder` stands for, if that is in one of its worktrees.
pub(crate) fn original_of(home: &Home, folder: &Path, repository: Option<&Path>) -> PathBuf {
    match (folder.strip_prefix(home.worktrees()), repository) {
        (Ok(inside), Some(repository)) => {
            repository.components().chain(inside.components().skip(1)).collect()
        }
        _ => folder.to_owned(),
    }
}

fn project_settings(project: Project<'_>) -> Result<ProjectSpec> {
    let ProjectConfig { path, setup, copy, mut local_ports, guard, .. } = project.config;
    let folder = path.strip_prefix(root_of(&path)?).unwrap_or(Path::new("")).to_owned();
    local_ports.sort_unstable();
    local_ports.dedup();
    Ok(ProjectSpec { name: project.name.to_owned(), path, folder, setup, copy, local_ports, guard })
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
    if has_branch(&worktree.repository, &worktree.branch)? {
        worktree.branch = format!("spine/{id}");
    }
    Ok((worktree, inside))
}

fn deliveries(
    machine: &Machine,
    agent: &AgentConfig,
    project: Option<&Project<'_>>,
    request: &Request,
) -> Result<Vec<Delivery>> {
    // A configured command runs beside the config, where no sandboxed agent can have replaced it.
    let beside_config = machine.home.config_file.parent().unwrap_or(&machine.home.data);
    let configured = machine
        .cycles
        .on_finish
        .iter()
        .chain(&agent.on_finish)
        .chain(project.iter().flat_map(|project| &project.config.on_finish))
        .map(|target| delivery(target, beside_config));
    let here = env::current_dir().unwrap_or_default();
    configured.chain(request.on_finish.iter().map(|target| delivery(target, &here))).collect()
}
