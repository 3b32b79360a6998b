//! The tools' arguments. Their comments are what the model reads.

use schemars::JsonSchema;
use serde::Deserialize;
use spine_core::{Error, Request, Result, Usd};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dispatch {
    /// The whole task. The other agent sees nothing of your conversation.
    prompt: String,
    /// The agent's name.
    agent: Option<String>,
    /// The folder to work in. Default: yours.
    cwd: Option<String>,
    /// The host or label of the worker to run it on. Default: this machine.
    on: Option<String>,
    model: Option<String>,
    effort: Option<String>,
    /// read-only, workspace-write or danger-full-access.
    sandbox: Option<String>,
    network: Option<bool>,
    /// Shell commands that must pass. Without any, nothing shows that the work is right.
    #[serde(default)]
    checks: Vec<String>,
    /// How many times failing checks go back to the agent.
    fix: Option<u32>,
    /// Such as 10m.
    timeout: Option<String>,
    budget_usd: Option<f64>,
    /// Work on a branch of its own, from the last commit, so that several tasks can run at once.
    #[serde(default)]
    worktree: bool,
    /// Wait for the receipt, as the `wait` tool does.
    #[serde(default)]
    pub wait: bool,
    /// End your turn after dispatching: you will be continued with the receipt.
    #[serde(default)]
    pub continue_me: bool,
}

impl Dispatch {
    pub fn request(self) -> Result<Request> {
        let budget = |dollars: f64| {
            Usd::from_dollars(dollars).ok_or_else(|| Error::new("budget_usd cannot be negative"))
        };
        Ok(Request {
            prompt: self.prompt,
            agent: self.agent,
            on: self.on,
            cwd: self.cwd.map(Into::into),
            model: self.model,
            effort: self.effort,
            sandbox: self.sandbox.map(|level| level.parse()).transpose()?,
            network: self.network,
            checks: self.checks,
            fix: self.fix,
            timeout: self.timeout.map(|limit| limit.parse()).transpose()?,
            budget_usd: self.budget_usd.map(budget).transpose()?,
            worktree: self.worktree,
            ..Request::default()
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cycle {
    /// The cycle's id.
    pub id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    /// The cycle's id.
    pub id: String,
    /// Return the receipt as it stands after this long. At most 1800.
    pub timeout_seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Steer {
    /// The cycle's id.
    pub id: String,
    pub text: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cost {
    /// A cycle's id. Without one: your own cycle if Spine runs you, or else all spend.
    pub id: Option<String>,
}
