//! What a worker is willing to run. The sender checks it to refuse early; the worker checks it to be safe.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{Approvals, DriverKind, Sandbox, spec::Request, text::listed};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    pub labels: Vec<String>,
    pub agents: BTreeMap<String, DriverKind>,
    /// Cycles run in these or below them. A task with no folder, or a relative one, starts at the first.
    pub folders: Vec<PathBuf>,
    /// The widest of each that a task may ask for.
    pub sandbox: Sandbox,
    pub approvals: Approvals,
    pub network: bool,
}

impl Offer {
    /// The agent for a task that names none.
    pub fn usual_agent(&self) -> &str {
        self.agents
            .keys()
            .find(|name| *name == "codex")
            .or(self.agents.keys().next())
            .map_or("codex", |name| name)
    }

    pub fn place(&self, folder: &Path) -> PathBuf {
        self.folders
            .first()
            .map_or_else(|| folder.to_owned(), |first| first.join(folder).components().collect())
    }

    /// By its name alone: links are the worker's to follow.
    pub fn covers(&self, folder: &Path) -> bool {
        let folder = self.place(folder);
        !folder.components().any(|part| part == Component::ParentDir)
            && self.folders.iter().any(|offered| folder.starts_with(offered))
    }

    /// Why it would not run this. Whatever lets a command out of the sandbox counts as a wider one.
    pub fn refusal(&self, request: &Request) -> Option<String> {
        let agent = request.agent.as_deref().unwrap_or(self.usual_agent());
        let Some(driver) = self.agents.get(agent) else {
            return Some(format!(
                "it runs only {}, and not `{agent}`",
                listed(self.agents.keys().map(String::as_str))
            ));
        };
        let mut folders = request.cwd.iter().chain(request.add_dirs.iter().flatten());
        if let Some(folder) = folders.find(|folder| !self.covers(folder)) {
            return Some(self.outside(folder));
        }
        let (sandbox, confined) = (self.sandbox, self.sandbox.confines());
        let writes = !request.checks.is_empty() || request.commit || request.worktree;
        let faults = [
            (request.sandbox > Some(sandbox), format!("its widest sandbox is {sandbox}")),
            // An ACP agent's approvals cannot widen its sandbox.
            (
                request.approvals > Some(self.approvals) && *driver != DriverKind::Acp,
                format!("its widest approval policy is {}", self.approvals),
            ),
            (request.network == Some(true) && !self.network, "it does not allow --network".to_owned()),
            (confined && request.trust_checks, format!("--trust-checks would leave its {sandbox} sandbox")),
            (confined && !request.params.is_empty(), format!("--param could leave its {sandbox} sandbox")),
            (
                sandbox == Sandbox::ReadOnly && writes,
                "checks, commits and worktrees write, and it is read-only".to_owned(),
            ),
            (!request.on_finish.is_empty(), "it takes --on-finish only from its own config".to_owned()),
        ];
        faults.into_iter().find_map(|(found, why)| found.then_some(why))
    }

    pub fn outside(&self, folder: &Path) -> String {
        let offered: Vec<_> = self.folders.iter().map(|folder| folder.to_string_lossy()).collect();
        format!("{} is outside its folders: {}", folder.display(), offered.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn whatever_goes_beyond_the_offer_is_refused() {
        let offer: Offer = from_value(json!({
            "labels": [], "agents": {"b": "codex", "g": "acp"}, "folders": ["/srv/app", "/opt/x"],
            "sandbox": "workspace-write", "approvals": "deny", "network": false,
        }))
        .unwrap();
        let cases = [
            (json!({}), None),
            (
                json!({"cwd": "sub/./dir", "add_dirs": ["/opt/x/y"], "checks": ["make"], "worktree": true}),
                None,
            ),
            (json!({"agent": "g", "approvals": "allow"}), None),
            (json!({"agent": "codex"}), Some("not `codex`")),
            (json!({"cwd": "/srv/apple"}), Some("outside its folders")),
            (json!({"cwd": "../etc"}), Some("outside its folders")),
            (json!({"add_dirs": ["/srv/app/../../etc"]}), Some("outside its folders")),
            (json!({"sandbox": "danger-full-access"}), Some("widest sandbox")),
            (json!({"approvals": "ask"}), Some("approval policy")),
            (json!({"network": true}), Some("--network")),
            (json!({"trust_checks": true}), Some("--trust-checks")),
            (json!({"params": [{"method": "m", "key": "k", "value": 1}]}), Some("--param")),
            (json!({"on_finish": ["sh"]}), Some("--on-finish")),
        ];
        for (request, expected) in cases {
            let refusal = offer.refusal(&from_value(request.clone()).unwrap());
            let fits = refusal.as_ref().zip(expected).is_some_and(|(why, expected)| why.contains(expected));
            assert!(fits || (refusal.is_none() && expected.is_none()), "{request}: {refusal:?}");
        }
    }
}
