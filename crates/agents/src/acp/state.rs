//! An ACP agent's own folder, inside the sandbox.
//!
//! Its settings and extensions name programs that a later run may start with no sandbox, so of a known agent's
//! folder only the sessions and the log-in can be changed for good.

use std::{fs, path::PathBuf};

use spine_core::{Context, Result};

use crate::Agent;

/// What Gemini CLI must keep.
const SESSIONS: &[&str] = &["history", "tmp"];
const LOGIN: &str = "oauth_creds.json";
/// It replaces this by renaming, which a mount would prevent, and can rebuild it.
const REBUILT: &str = "projects.json";

#[derive(Default)]
pub struct StateFolders {
    pub writable: Vec<PathBuf>,
    pub read_only: Vec<PathBuf>,
    pub screened: Vec<PathBuf>,
}

impl StateFolders {
    pub fn prepare(agent: &Agent) -> Result<Self> {
        let create = |folder: PathBuf| {
            fs::create_dir_all(&folder)
                .context(format_args!("cannot create {}", folder.display()))
                .map(|()| folder)
        };
        let mut state = Self::default();
        for folder in agent.state_dirs() {
            if agent.config.state_dirs.is_some() {
                state.writable.push(create(folder)?);
                continue;
            }
            for name in SESSIONS {
                create(folder.join(name))?;
            }
            for entry in
                fs::read_dir(&folder).context(format_args!("cannot read {}", folder.display()))?.flatten()
            {
                match entry.file_name().to_str().unwrap_or_default() {
                    REBUILT => {}
                    name if name == LOGIN || SESSIONS.contains(&name) => state.writable.push(entry.path()),
                    _ => state.read_only.push(entry.path()),
                }
            }
            state.screened.push(folder);
        }
        state.writable.sort();
        Ok(state)
    }
}
