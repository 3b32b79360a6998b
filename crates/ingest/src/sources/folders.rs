//! Finding the folders in which an agent writes its logs.

use std::{env, path::PathBuf};

use spine_agents::AgentConfig;

pub struct LogFolders {
    /// The variable that names the agent's own folder.
    pub variable: &'static str,
    /// Where that folder may be without the variable, under the user's home.
    pub defaults: &'static [&'static str],
    /// The folders inside it that hold logs.
    pub logs: &'static [&'static str],
}

impl LogFolders {
    /// This user's, and those of each configured agent that sets the variable. They may not exist.
    pub fn paths(&self, agents: &[&AgentConfig]) -> Vec<PathBuf> {
        let mut homes = Vec::new();
        if let Some(home) = env::var_os(self.variable).filter(|value| !value.is_empty()) {
            homes.push(PathBuf::from(home));
        } else if let Some(user) = env::home_dir() {
            homes.extend(self.defaults.iter().map(|default| user.join(default)));
        }
        homes.extend(agents.iter().filter_map(|agent| agent.env.get(self.variable)).map(PathBuf::from));
        homes.iter().flat_map(|home| self.logs.iter().map(|folder| home.join(folder))).collect()
    }
}
