//! What a worker is willing to run. The sender checks it to refuse early; the worker checks it to be safe.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    Approvals, DriverKind, Request, Sandbox,
    permission::{Excess, Permissions},
    target::Feature,
    text::listed,
};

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
    /// The [`crate::target::Feature`]s that it has. Text, since a newer worker has more.
    #[serde(default)]
    pub features: Vec<String>,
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

    /// A folder as a task names it, as a whole path on the worker.
    pub fn locate(&self, folder: &Path) -> PathBuf {
        self.folders
            .first()
            .map_or_else(|| folder.to_owned(), |first| first.join(folder).components().collect())
    }

    /// By its name alone: links are the worker's to follow.
    pub fn covers(&self, folder: &Path) -> bool {
        let folder = self.locate(folder);
        !folder.components().any(|part| part == Component::ParentDir)
            && self.folders.iter().any(|offered| folder.starts_with(offered))
    }

    /// Why it would not run this.
    pub fn refusal(&self, request: &Request) -> Option<String> {
        let agent = request.agent.as_deref().unwrap_or(self.usual_agent());
        let Some(driver) = self.agents.get(agent) else {
            return Some(format!(
                "it runs only {}, and not `{agent}`",
                listed(self.agents.keys().map(String::as_str))
            ));
        };
        if let Some(other) = request.fallback.iter().find(|other| !self.agents.contains_key(*other)) {
            return Some(format!("it does not run `{other}`"));
        }
        let (demands, sandbox, covers) = (request.demands(), self.sandbox, |path: &Path| self.covers(path));
        if let Some(feature) = demands.features.iter().find(|feature| !self.has(feature.as_str())) {
            let what = match feature {
                Feature::Evidence => "the options of evidence".to_owned(),
                Feature::Providers => "--wait-for-provider or --fallback".to_owned(),
                _ => format!("--{feature}"),
            };
            return Some(format!(
                "it cannot do {what}: its Spine is older, or the database needs `spine db upgrade`"
            ));
        }
        let permissions = Permissions {
            sandbox,
            approvals: self.approvals,
            network: self.network,
            writes_beside_agent: sandbox != Sandbox::ReadOnly,
            may_work_in: &covers,
            may_add: &covers,
        };
        Some(match permissions.excess(demands.access, *driver)? {
            Excess::Folder(folder) => self.outside(folder),
            Excess::Sandbox => format!("its widest sandbox is {sandbox}"),
            Excess::Approvals => format!("its widest approval policy is {}", self.approvals),
            Excess::Network => "it does not allow --network".to_owned(),
            Excess::TrustChecks => format!("--trust-checks would leave its {sandbox} sandbox"),
            Excess::Params => format!("--param could leave its {sandbox} sandbox"),
            Excess::Writes => "checks, commits and worktrees write, and it is read-only".to_owned(),
            Excess::OnFinish => "it takes --on-finish only from its own config".to_owned(),
        })
    }

    pub fn has(&self, feature: &str) -> bool {
        self.features.iter().any(|own| own == feature)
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
            (json!({"after": ["last"]}), Some("cannot do --after")),
        ];
        for (request, expected) in cases {
            let refusal = offer.refusal(&from_value(request.clone()).unwrap());
            let fits = refusal.as_ref().zip(expected).is_some_and(|(why, expected)| why.contains(expected));
            assert!(fits || (refusal.is_none() && expected.is_none()), "{request}: {refusal:?}");
        }
    }
}
