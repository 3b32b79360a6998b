//! What a cycle was asked to do.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{CycleId, Error, Usd, grade::Grading, time::Limit, words};

words! {
    /// How far an agent's commands may reach. Ordered from narrowest to widest.
    Sandbox { ReadOnly = "read-only", WorkspaceWrite = "workspace-write", FullAccess = "danger-full-access" }
}

impl Sandbox {
    pub fn confines(self) -> bool {
        self != Self::FullAccess
    }
}

words! {
    /// What happens when an agent asks to go beyond its sandbox. Ordered from narrowest to widest.
    Approvals { Deny = "deny", Ask = "ask", Allow = "allow" }
}

words! {
    /// The protocol that Spine speaks to an agent.
    DriverKind as "Driver" { Codex = "codex", Claude = "claude", Acp = "acp" }
}

impl DriverKind {
    /// An ACP agent is confined as a whole, and must still reach its model.
    pub fn needs_network(self) -> bool {
        self == Self::Acp
    }

    /// An ACP agent runs inside Spine's sandbox as a whole, so no approval lets it out.
    pub fn approvals_lift_sandbox(self) -> bool {
        self != Self::Acp
    }
}

/// The settings that an agent is asked to run under, and must confirm.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    pub sandbox: Sandbox,
    pub network: bool,
    pub add_dirs: Vec<PathBuf>,
    pub cwd: PathBuf,
    /// `None` leaves the choice to the agent.
    pub model: Option<String>,
    pub effort: Option<String>,
    pub approvals: Approvals,
}

/// The settings that an agent reports in effect. `None` means that it did not say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Effective {
    /// Text, since an agent may report a level that Spine has no name for.
    pub sandbox: Option<String>,
    pub network: Option<bool>,
    pub add_dirs: Option<Vec<PathBuf>>,
    pub cwd: Option<PathBuf>,
    pub model: Option<String>,
    pub effort: Option<String>,
    /// The agent's own name for its approval mode.
    pub approval_policy: Option<String>,
}

/// A raw field for one of the driver's messages: `METHOD:KEY=JSON`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Param {
    pub method: String,
    /// Dots step into objects.
    pub key: String,
    pub value: Value,
}

impl FromStr for Param {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parts = text.split_once('=').and_then(|(name, value)| Some((name.split_once(':')?, value)));
        let Some(((method, key), value)) =
            parts.filter(|((method, key), _)| !method.is_empty() && !key.is_empty())
        else {
            return Err(Error::new("write METHOD:KEY=JSON, such as thread/start:serviceTier='\"flex\"'"));
        };
        let value = match serde_json::from_str(value) {
            Ok(value) => value,
            Err(cause) if value.starts_with(['{', '[', '"']) => {
                return Err(Error::new(format!("the value is not valid JSON: {cause}")));
            }
            // A shell strips the quotes from KEY="text".
            Err(_) => Value::from(value),
        };
        Ok(Self { method: method.to_owned(), key: key.to_owned(), value })
    }
}

/// A branch and checkout of the cycle's own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Worktree {
    /// The checkout that it is merged back into.
    pub repository: PathBuf,
    pub path: PathBuf,
    pub branch: String,
    /// The commit that the branch starts from. Empty until the cycle starts.
    pub base: String,
}

impl Worktree {
    /// Whether `cycle` made it, and did not only come to work in it.
    pub fn is_made_by(&self, cycle: CycleId) -> bool {
        self.path.ends_with(cycle.to_string())
    }

    /// The folder of the repository that a folder of the worktree stands for.
    pub fn original_of(&self, folder: &Path) -> PathBuf {
        self.repository.join(folder.strip_prefix(&self.path).unwrap_or(folder)).components().collect()
    }

    /// It names the commit, since a later cycle may move the branch.
    pub fn merge_command(&self, commit: &str) -> String {
        format!("git -C {} merge {commit}", crate::text::shell_word(&self.repository.to_string_lossy()))
    }
}

/// What a `[projects.NAME]` table gives a cycle, beside the defaults of its options.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProjectSpec {
    pub name: String,
    /// Its folder in the user's own checkout.
    pub path: PathBuf,
    /// The same, relative to its repository's root. Set-up runs there, and the paths below start there.
    pub folder: PathBuf,
    pub setup: Vec<String>,
    pub copy: Vec<PathBuf>,
    pub local_ports: Vec<u16>,
    pub guard: Vec<String>,
}

/// A task with every default filled in. It holds no secrets: an agent's environment stays in the config.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CycleSpec {
    pub agent: String,
    pub driver: DriverKind,
    pub prompt: String,
    pub settings: Settings,
    #[serde(default)]
    pub params: Vec<Param>,
    #[serde(default)]
    pub checks: Vec<String>,
    #[serde(default)]
    pub trust_checks: bool,
    /// How many times a failing check goes back to the agent.
    #[serde(default)]
    pub fix: u32,
    pub timeout: Limit,
    pub idle_timeout: Limit,
    pub budget_usd: Option<Usd>,
    #[serde(default)]
    pub commit: bool,
    pub worktree: Option<Worktree>,
    /// Cycles that must complete before it starts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<CycleId>,
    /// What its worktree starts from, if not `HEAD`: a git revision, or a cycle's whole id.
    pub from: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// For its commit.
    pub message: Option<String>,
    /// The branch that was checked out when `commit` was asked for, or `HEAD` if none was.
    pub commit_branch: Option<String>,
    pub project_settings: Option<ProjectSpec>,
    #[serde(default, skip_serializing_if = "Grading::is_default")]
    pub grading: Grading,
    /// For how long in all it may wait out its provider's limits and outages. `None` if it may not.
    pub wait_for_provider: Option<Limit>,
    /// Agents that take over, in this order, when its own cannot go on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fallback: Vec<String>,
}

impl CycleSpec {
    pub fn has_checks(&self) -> bool {
        !self.checks.is_empty() || !self.grading.hidden_checks.is_empty()
    }

    pub fn commits(&self) -> bool {
        self.commit || self.worktree.is_some()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn params_take_json_or_a_bare_word() {
        let value = |text: &str| text.parse::<Param>().map(|param| param.value).ok();
        assert_eq!(value(r#"a/b:k={"x":"y=z:w"}"#), Some(json!({"x": "y=z:w"})));
        assert_eq!(value("a/b:k=flex"), Some(json!("flex")));
        assert_eq!(value("a/b:k=true"), Some(json!(true)));
        for bad in ["a/b:k={x}", "k=1", "a/b:k", ":k=1"] {
            assert_eq!(value(bad), None, "{bad}");
        }
    }

    #[test]
    fn a_misspelt_word_names_the_right_one() {
        let error = "workspaceWrite".parse::<Sandbox>().unwrap_err();
        assert!(error.message.contains("did you mean `workspace-write`?"), "{error}");
    }
}
