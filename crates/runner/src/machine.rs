//! What this machine has for running cycles. It is data: a function that needs only a part of it takes that part.

use std::{collections::BTreeMap, num::NonZeroUsize};

use spine_agents::{Agent, AgentConfig};
use spine_core::{CycleId, Error, Result, kinds::trace_of_host, text::not_one_of};
use spine_ledger::Ledger;
use spine_timeline::Timeline;

use crate::{home::Home, project::ProjectConfig};

/// The `[cycles]` table.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct CyclesConfig {
    /// How many cycles may run at once on this host.
    pub max_running: NonZeroUsize,
    /// How many levels of children there may be.
    pub max_depth: usize,
    /// Commands and URLs that get every receipt.
    pub on_finish: Vec<String>,
}

impl Default for CyclesConfig {
    fn default() -> Self {
        Self { max_running: NonZeroUsize::MIN.saturating_add(15), max_depth: 2, on_finish: Vec::new() }
    }
}

pub struct Machine {
    /// The host's name.
    pub name: String,
    pub home: Home,
    pub timeline: Timeline,
    pub ledger: Ledger,
    pub cycles: CyclesConfig,
    /// The configured agents, and those that exist without configuration.
    pub agents: BTreeMap<String, AgentConfig>,
    pub projects: BTreeMap<String, ProjectConfig>,
}

impl Machine {
    /// Whether the database lets it write only what happens on this host.
    pub fn has_role(&self) -> bool {
        self.timeline.shared().is_some_and(|shared| shared.role.is_some())
    }

    /// A worker's role may queue only ids that carry its mark, so it cannot take one that another host has announced.
    pub fn new_cycle_id(&self) -> CycleId {
        const MARK: std::ops::Range<usize> = 6..9;
        let mut id = CycleId::from(ulid::Ulid::generate()).trace();
        if self.has_role() {
            id.0[MARK].copy_from_slice(&trace_of_host(&self.name).0[MARK]);
        }
        id.into()
    }

    pub fn agent(&self, name: &str) -> Result<Agent> {
        Agent::locate(name, self.agent_config(name)?.clone(), &self.home.cache)
    }

    pub fn agent_config(&self, name: &str) -> Result<&AgentConfig> {
        self.agents.get(name).ok_or_else(|| {
            if let Some(package) = spine_agents::install::Package::named(name) {
                return Error::new(format!(
                    "{} is not installed: there is no `{name}` on PATH",
                    package.title
                ))
                .hint(format!("Run `spine agents install {name}`, or set `command` under [agents.{name}]."));
            }
            let names: Vec<&str> = self.agents.keys().map(String::as_str).collect();
            Error::new(format!("unknown agent: {}", not_one_of(name, &names).message))
                .hint(format!("Agents are defined as [agents.NAME] in {}.", self.home.config_file.display()))
        })
    }
}
