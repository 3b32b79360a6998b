//! This machine's Spine: what every command and runner works with.

use std::{collections::BTreeMap, env, num::NonZeroUsize, path::PathBuf};

use spine_agents::{Agent, AgentConfig, install::PACKAGES};
use spine_core::{CycleId, Error, Result, kinds::trace_of_host, text::not_one_of};
use spine_ledger::{Ledger, PricingConfig};
use spine_timeline::{Access, Redactor, Timeline};

use crate::{Home, cycle::new_id};

/// The `[cycles]` table.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Policy {
    /// How many cycles may run at once on this host.
    pub max_running: NonZeroUsize,
    /// How many levels of children there may be.
    pub max_depth: usize,
    /// Commands and URLs that get every receipt.
    pub on_finish: Vec<String>,
}

impl Default for Policy {
    fn default() -> Self {
        Self { max_running: NonZeroUsize::MIN.saturating_add(15), max_depth: 2, on_finish: Vec::new() }
    }
}

pub struct Host {
    pub name: String,
    pub home: Home,
    pub timeline: Timeline,
    pub ledger: Ledger,
    pub policy: Policy,
    /// The configured agents, and those that exist without configuration.
    pub agents: BTreeMap<String, AgentConfig>,
}

impl Host {
    /// On the home's own SQLite timeline.
    pub fn open(home: Home, agents: BTreeMap<String, AgentConfig>, pricing: PricingConfig) -> Result<Self> {
        Self::open_with(home, agents, pricing, &Access::default())
    }

    pub fn open_with(
        home: Home,
        mut agents: BTreeMap<String, AgentConfig>,
        pricing: PricingConfig,
        access: &Access,
    ) -> Result<Self> {
        let home = home.create()?;
        for package in PACKAGES {
            agents.entry(package.name.to_owned()).or_default();
        }
        let inherited = env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let configured = agents.values().flat_map(|agent| agent.env.clone());
        let withheld = spine_agents::withheld_values().into_iter().map(|value| ("SECRET".to_owned(), value));
        let redactor =
            Redactor::for_variables(inherited.chain(configured).chain(withheld).chain(access.secrets()));
        let timeline = Timeline::open_with(&home.data, access, redactor)?;
        let role = timeline.shared().and_then(|shared| shared.role.clone());
        let name = role.map_or_else(
            || rustix::system::uname().nodename().to_string_lossy().into_owned(),
            |role| role.host,
        );
        let ledger = Ledger::new(&home.data, pricing);
        Ok(Self { name, home, timeline, ledger, policy: Policy::default(), agents })
    }

    /// The same host under a name from its config. A worker's role has the last word.
    #[must_use]
    pub fn named(self, name: Option<String>) -> Self {
        let name = name.filter(|_| !self.has_role()).unwrap_or(self.name);
        Self { name, ..self }
    }

    /// Whether the database lets it write only what happens on this host.
    pub fn has_role(&self) -> bool {
        self.timeline.shared().is_some_and(|shared| shared.role.is_some())
    }

    /// A worker's role may queue only ids that carry its mark, so it cannot take one that another host has announced.
    pub(crate) fn new_id(&self) -> CycleId {
        const MARK: std::ops::Range<usize> = 6..9;
        let mut id = new_id().trace();
        if self.has_role() {
            id.0[MARK].copy_from_slice(&trace_of_host(&self.name).0[MARK]);
        }
        id.into()
    }

    /// Folders that change while an agent runs, and are no part of its work.
    pub(crate) fn not_work(&self, agent: &Agent) -> Vec<PathBuf> {
        self.home
            .folders()
            .into_iter()
            .map(Into::into)
            .chain([self.home.cache.clone()])
            .chain(agent.state_dirs())
            .collect()
    }

    pub fn agent(&self, name: &str) -> Result<Agent> {
        let config = self.agents.get(name).ok_or_else(|| {
            let names: Vec<&str> = self.agents.keys().map(String::as_str).collect();
            Error::new(format!("unknown agent: {}", not_one_of(name, &names).message))
                .hint(format!("Agents are defined as [agents.NAME] in {}.", self.home.config_file.display()))
        })?;
        Agent::locate(name, config.clone(), &self.home.cache)
    }
}

/// The `spine` program, for starting keepers and background processes.
pub(crate) fn own_program() -> PathBuf {
    // After an upgrade the path is gone, and the running image is still under /proc.
    env::current_exe().ok().filter(|path| path.exists()).unwrap_or_else(|| "/proc/self/exe".into())
}
