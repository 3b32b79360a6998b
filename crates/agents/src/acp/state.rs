//! An ACP agent's own folder, inside the sandbox.
//!
//! Its settings and extensions name programs that a later run may start with no sandbox, so of a known agent's
//! folder only the sessions and the log-in can be changed for good.

use std::{fs, path::PathBuf};

use spine_core::{Context, Result};

use crate::Agent;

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
        if agent.config.state_dirs.is_some() {
            state.writable = agent.state_dirs().into_iter().map(create).collect::<Result<_>>()?;
        } else {
            for own in agent.tested().into_iter().flat_map(|package| package.state) {
                let Some(folder) = agent.folder_of(own).map(create).transpose()? else { continue };
                let folder = folder.canonicalize().unwrap_or(folder);
                if own.sessions.contains(&"") {
                    state.writable.push(folder);
                    continue;
                }
                for name in own.sessions {
                    create(folder.join(name))?;
                }
                for entry in
                    fs::read_dir(&folder).context(format_args!("cannot read {}", folder.display()))?.flatten()
                {
                    match entry.file_name().to_str().unwrap_or_default() {
                        name if own.logins.contains(&name) || own.sessions.contains(&name) => {
                            state.writable.push(entry.path())
                        }
                        name if own.rebuilt.iter().any(|start| name.starts_with(start)) => {}
                        _ => state.read_only.push(entry.path()),
                    }
                }
                state.screened.push(folder);
            }
        }
        state.writable.sort();
        Ok(state)
    }
}
