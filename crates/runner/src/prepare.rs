//! Finds a cycle's agent, and checks the task against it. No token is spent.

use std::path::PathBuf;

use spine_agents::{Agent, Driver, Invocation};
use spine_core::{Result, fold::Record};
use spine_cycles::family::conversation;

use crate::{capability::mcp_server, home::Home, machine::Machine, run_folder::RunFolder};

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
            resume: conversation(&machine.timeline, record)?,
            protected: machine.home.protected_paths(&spec.settings, &agent.program)?,
            round: 0,
            instructions: agent.config.instructions.clone(),
            mcp: if delegates { Some(mcp_server(&machine.home, &machine.timeline, folder)?) } else { None },
            scratch: folder.path.clone(),
        };
        Ok(Self { driver: agent.drive(invocation.clone())?, agent, invocation })
    }

    /// A fresh driver for a fix, on the same conversation.
    pub(crate) fn next_round(&mut self, session_id: Option<String>) -> Result<()> {
        self.invocation.resume = session_id;
        self.invocation.round += 1;
        self.driver = self.agent.drive(self.invocation.clone())?;
        Ok(())
    }
}

/// Folders that change while an agent runs, and are no part of its work.
pub(crate) fn excluded_folders(home: &Home, agent: &Agent) -> Vec<PathBuf> {
    let own = home.folders().into_iter().map(Into::into).chain([home.cache.clone()]);
    own.chain(agent.state_dirs()).collect()
}
