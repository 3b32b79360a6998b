//! Finding the folders in which an agent writes its logs.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use spine_agents::AgentConfig;

pub struct LogFolders {
    /// The variable that names the agent's own folder.
    pub variable: &'static str,
    /// Where that folder may be without the variable, under the user's home.
    pub defaults: &'static [&'static str],
    /// The folders inside it that hold logs, or its stores. A `*` stands for any part of a name.
    pub logs: &'static [&'static str],
    /// The names of the logs in those folders.
    pub files: &'static [&'static str],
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
        homes.iter().flat_map(|home| self.logs.iter().flat_map(|pattern| expand(home, pattern))).collect()
    }
}

/// What fits the pattern, or else the pattern itself, so that the user can be told where Spine looked.
fn expand(home: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut paths = vec![home.to_owned()];
    for part in pattern.split('/') {
        let mut next = Vec::new();
        for path in paths {
            if part.contains('*') {
                let entries = fs::read_dir(path).into_iter().flatten().flatten();
                next.extend(
                    entries
                        .filter(|entry| fits(part, &entry.file_name().to_string_lossy()))
                        .map(|entry| entry.path()),
                );
            } else {
                next.push(path.join(part));
            }
        }
        paths = next;
    }
    paths.sort();
    if paths.is_empty() { vec![home.join(pattern)] } else { paths }
}

pub fn fits(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    name.strip_prefix(start).is_some_and(|name| {
        name.char_indices().map(|(at, _)| at).chain([name.len()]).any(|at| fits(rest, &name[at..]))
    })
}
