//! Submits one of a job's cycles, under an id that the job has already recorded.

use std::path::{Path, PathBuf};

use spine_core::{
    CycleId, CycleSpec, Links, Request, Result,
    fold::Record,
    job::{JobId, Role},
};
use spine_cycles::record;
use spine_runner::{Machine, ProjectConfig, RunFolder};
use spine_timeline::now;

use crate::{
    defaults::project_of,
    delegation::narrow,
    follow_up::continuation,
    record::{check_agents, record_and_detach},
    resolve::{USUAL_AGENT, folder_for, original_of, resolve},
    task::Task,
};

pub struct Step<'a> {
    pub id: CycleId,
    pub job: JobId,
    pub role: Role,
    pub request: Request,
    pub continues: Option<CycleId>,
    /// What the work is compared with, once a branch's head has been merged into it.
    pub base: Option<String>,
    pub parent: Option<CycleId>,
    pub repository: &'a Path,
    pub by: &'a str,
}

/// Where a request works, with its project and its agent.
pub struct Placement<'a> {
    pub cwd: PathBuf,
    pub project: Option<(&'a str, ProjectConfig)>,
    pub agent: String,
}

/// `repository` is given if the folder may be in one of its worktrees.
pub fn placement<'a>(
    machine: &'a Machine,
    request: &Request,
    repository: Option<&Path>,
) -> Result<Placement<'a>> {
    let cwd = folder_for(machine, request)?;
    let project = project_of(machine, &original_of(&machine.home, &cwd, repository))
        .map(|project| (project.name, project.config));
    let agent = request
        .agent
        .clone()
        .or_else(|| project.as_ref()?.1.agent.clone())
        .unwrap_or_else(|| USUAL_AGENT.to_owned());
    Ok(Placement { cwd, project, agent })
}

impl Step<'_> {
    /// Its settings as they would be now. With `check_agent`, it is refused if the installed agent would not honour them.
    pub fn forecast(self, machine: &Machine, check_agent: bool) -> Result<CycleSpec> {
        let task = self.task(machine)?;
        let record = Record::new(task.id, now(), task.queued);
        if check_agent {
            let folder = RunFolder::create(&machine.home, &machine.timeline, record.id)?;
            let checked = crate::admission::withhold_turn(&folder)
                .and_then(|()| check_agents(machine, &record, &folder));
            folder.remove();
            checked?;
        }
        Ok(record.queued.spec)
    }

    pub fn submit(self, machine: &Machine) -> Result<()> {
        record_and_detach(machine, self.task(machine)?)
    }

    fn task(self, machine: &Machine) -> Result<Task> {
        let Self { id, job, role, mut request, continues, base, parent, repository, by } = self;
        // A planner or a reviewer runs no hidden check, and must still not see their files.
        let hidden_files = request.hidden_files.take_if(|_| !role.builds());
        let mut task = match continues {
            Some(earlier) => continuation(machine, id, earlier, request, by)?,
            None => {
                if let Some(parent) = parent {
                    request = narrow(machine, &record(&machine.timeline, parent)?, request)?;
                }
                let links = Links {
                    parent,
                    project: Some(repository.to_owned()),
                    outside_projects: !role.builds(),
                    ..Links::default()
                };
                resolve(machine, id, request, links, by)?
            }
        };
        let spec = &mut task.queued.spec;
        if !role.builds() {
            (spec.checks, spec.grading.hidden_files) = (Vec::new(), hidden_files);
        }
        if let (Some(worktree), Some(base)) = (&mut spec.worktree, base) {
            worktree.base = base;
        }
        (task.queued.links.job, task.queued.links.role) = (Some(job), Some(role));
        Ok(task)
    }
}
