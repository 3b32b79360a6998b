//! What the user's own settings would open beyond a cycle's sandbox, so that Spine can close it again.

use std::{fs, path::PathBuf};

use serde_json::Value;

use crate::{Agent, field, items};

#[derive(Debug, Default)]
pub struct Openings {
    /// Each with the setting that opens it.
    pub hosts: Vec<(String, String)>,
    pub folders: Vec<PathBuf>,
}

impl Openings {
    /// If the file cannot be read, Claude Code's own account of its settings still stops the cycle.
    pub fn of_user(agent: &Agent) -> Self {
        let read =
            |folder: &PathBuf| serde_json::from_slice(&fs::read(folder.join("settings.json")).ok()?).ok();
        Self::of(&agent.state_dirs().first().and_then(read).unwrap_or_default())
    }

    pub fn of(settings: &Value) -> Self {
        let (permissions, sandbox) = (&settings["permissions"], &settings["sandbox"]);
        let by_rule = items(&permissions["allow"]).filter_map(field).filter_map(|rule| {
            Some((rule.strip_prefix("WebFetch(domain:")?.strip_suffix(')')?.to_owned(), rule))
        });
        let by_list = items(&sandbox["network"]["allowedDomains"])
            .filter_map(field)
            .map(|host| (host.clone(), format!("allowedDomains: {host}")));
        let folders =
            items(&sandbox["filesystem"]["allowWrite"]).chain(items(&permissions["additionalDirectories"]));
        Self {
            hosts: by_rule.chain(by_list).collect(),
            folders: folders.filter_map(field).map(PathBuf::from).collect(),
        }
    }
}
