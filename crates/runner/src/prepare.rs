//! Finds a cycle's agent, and checks the task against it. No token is spent.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    path::PathBuf,
};

use spine_agents::{Agent, Driver, Invocation};
use spine_core::{CycleId, CycleSpec, Result, fold::Record, job::Role};
use spine_cycles::family::{ancestors, conversation};
use spine_process::program;
use spine_verify::{Caches, Checker};

use crate::{capability::mcp_server, home::Home, machine::Machine, paused::Carried, run_folder::RunFolder};

/// A cycle's agent, ready to be started.
pub struct PreparedAgent {
    pub(crate) agent: Agent,
    pub(crate) invocation: Invocation,
    pub(crate) driver: Box<dyn Driver>,
}

impl PreparedAgent {
    /// Refuses a task that the agent would not honour.
    pub fn new(machine: &Machine, record: &Record, folder: &RunFolder) -> Result<Self> {
        let (spec, agent) = (&record.queued.spec, machine.agent(&record.queued.spec.agent)?);
        let delegates = !agent.config.delegate.is_empty();
        let invocation = Invocation {
            cycle: record.id,
            settings: spec.settings.clone(),
            params: spec.params.clone(),
            resume: match &record.work.session_id {
                Some(own) => Some(own.clone()),
                None if record.work.handovers.is_empty() => conversation(&machine.timeline, record)?,
                None => None,
            },
            resumptions: 0,
            answer_schema: record.queued.links.role.and_then(Role::answer_schema),
            protected: machine.home.protected_paths(
                &spec.settings,
                &agent.program,
                &hidden_folders(machine, record)?,
            )?,
            round: 0,
            instructions: agent.config.instructions.clone(),
            mcp: if delegates { Some(mcp_server(&machine.home, &machine.timeline, folder)?) } else { None },
            package_cache: None,
            scratch: folder.path.clone(),
        };
        Ok(Self { driver: agent.drive(invocation.clone())?, agent, invocation })
    }

    /// For its commands. Its own `env` has the last word.
    pub(crate) fn add_variables(&mut self, variables: BTreeMap<String, String>) -> Result<()> {
        if variables.is_empty() {
            return Ok(());
        }
        for (name, value) in variables {
            self.agent.config.env.entry(name).or_insert(value);
        }
        self.invocation.package_cache =
            Some(agents_cache(self.invocation.cycle)).filter(|folder| folder.exists());
        self.driver = self.agent.drive(self.invocation.clone())?;
        Ok(())
    }

    /// A fresh driver for a cycle that was paused. It starts a new conversation unless it `has_conversation`.
    pub(crate) fn resume(&mut self, carried: &Carried, has_conversation: bool) -> Result<()> {
        (self.invocation.round, self.invocation.resumptions) = (carried.round, carried.resumptions);
        self.invocation.resume.take_if(|_| !has_conversation);
        self.driver = self.agent.drive(self.invocation.clone())?;
        Ok(())
    }

    /// A fresh driver for a fix, on the same conversation.
    pub(crate) fn next_round(&mut self, session_id: Option<String>) -> Result<()> {
        self.invocation.resume = session_id;
        self.invocation.round += 1;
        self.driver = self.agent.drive(self.invocation.clone())?;
        Ok(())
    }
}

/// The hidden checks' files of a cycle, of those on whose behalf it runs, and of every project.
pub(crate) fn hidden_folders(machine: &Machine, record: &Record) -> Result<Vec<PathBuf>> {
    let ancestors = ancestors(&machine.timeline, record)?;
    let folders =
        ancestors.iter().chain([record]).filter_map(|each| each.queued.spec.grading.hidden_files.clone());
    // A cycle that runs no hidden check could still pass on what it has read.
    let of_projects =
        machine.projects.values().filter_map(|project| project.hidden_files.as_ref()?.canonicalize().ok());
    let cwd = &record.queued.spec.settings.cwd;
    let all = BTreeSet::from_iter(
        folders.chain(of_projects).filter(|folder| folder.exists() && !cwd.starts_with(folder)),
    );
    Ok(all.into_iter().collect())
}

pub(crate) fn agents_cache(id: CycleId) -> PathBuf {
    let temporary = env::temp_dir();
    temporary.canonicalize().unwrap_or(temporary).join(format!("spine-cache-{id}"))
}

pub(crate) fn checker<'a>(
    home: &Home,
    spec: &'a CycleSpec,
    folder: &RunFolder,
    spare_bubblewrap: Option<PathBuf>,
) -> Result<Checker<'a>> {
    let sets_up = spec.worktree.is_some() && spec.settings.sandbox.confines();
    let shared =
        spec.project_settings.as_ref().filter(|_| sets_up).map(|project| home.package_caches(&project.path));
    let caches =
        Caches { shared, for_agent: agents_cache(folder.id), for_checks: folder.path.join("caches") };
    // Not the agent's program, so that what a check can see does not depend on who wrote the code.
    let protected = home.protected_paths(&spec.settings, &program::installed(), &[])?;
    Ok(Checker::new(spec, protected, caches, &folder.path, spare_bubblewrap))
}

/// Folders that change while an agent runs, and are no part of its work.
pub(crate) fn excluded_folders(home: &Home, agent: &Agent) -> Vec<PathBuf> {
    let own = home.folders().into_iter().map(Into::into).chain([home.cache.clone()]);
    own.chain(agent.state_dirs()).collect()
}
