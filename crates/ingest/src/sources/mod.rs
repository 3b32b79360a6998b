//! The agents' own logs, one file for each agent: where they are, and their decoder. A decoder takes one line at a
//! time, and keeps the little that it must remember in a state that can be saved between imports.

mod claude;
mod codex;
mod entry;
mod folders;
mod values;

pub use claude::Transcript;
pub use codex::Rollout;
pub use entry::{Entry, Unread};
use spine_agents::AgentConfig;

use crate::import::ImportPath;

/// Where the agents keep their logs, for this user and for each configured agent.
pub fn log_folders<'a>(agents: impl IntoIterator<Item = &'a AgentConfig>) -> Vec<ImportPath> {
    let agents = Vec::from_iter(agents);
    let paths = [claude::FOLDERS, codex::FOLDERS].into_iter().flat_map(|folders| folders.paths(&agents));
    paths.map(|path| ImportPath { path, is_log_folder: true }).collect()
}
