//! Why a model's provider refused a call, and how much of a plan is left.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Approvals, CycleSpec, DriverKind, Time, words};

words! {
    Cause {
        /// A subscription's allowance is used up.
        UsageLimit = "usage_limit",
        RateLimit = "rate_limit",
        /// The provider is overloaded, failing or out of reach.
        Overloaded = "overloaded",
        NoCredit = "no_credit",
        Login = "login",
        Refusal = "refusal",
        Other = "other",
    }
}

impl Cause {
    pub fn of_status(status: u64) -> Self {
        match status {
            401 | 403 => Self::Login,
            402 => Self::NoCredit,
            429 => Self::RateLimit,
            408 | 500.. => Self::Overloaded,
            _ => Self::Other,
        }
    }

    /// Follows an agent's name.
    pub fn trouble(self) -> &'static str {
        match self {
            Self::UsageLimit => "reached its usage limit",
            Self::RateLimit => "was rate-limited",
            Self::Overloaded => "found its provider overloaded or out of reach",
            Self::NoCredit => "has no credit",
            Self::Login => "is not logged in",
            Self::Refusal => "was refused by its provider",
            Self::Other => "failed",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ProviderFault {
    pub cause: Cause,
    /// When a usage limit resets, if it does.
    pub until: Option<Time>,
    /// The agent's other models still work.
    #[serde(default)]
    pub model_only: bool,
}

impl From<Cause> for ProviderFault {
    fn from(cause: Cause) -> Self {
        Self { cause, until: None, model_only: false }
    }
}

impl ProviderFault {
    /// Whether waiting helps.
    pub fn passes(self) -> bool {
        match self.cause {
            Cause::UsageLimit => self.until.is_some(),
            Cause::RateLimit | Cause::Overloaded => true,
            Cause::NoCredit | Cause::Login | Cause::Refusal | Cause::Other => false,
        }
    }

    /// Whether it is the account's or the provider's, and not the task's, so that another agent may succeed.
    pub fn is_agents_own(self) -> bool {
        !matches!(self.cause, Cause::Refusal | Cause::Other)
    }
}

/// One of a subscription's allowances.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct UsageWindow {
    /// Its length, such as `5h` or `7d`, or the provider's name for it.
    pub name: String,
    pub used_percent: u64,
    pub resets_at: Option<Time>,
}

/// An agent, with the settings that mean something only to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AgentChoice {
    pub agent: String,
    pub driver: DriverKind,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub approvals: Approvals,
}

impl CycleSpec {
    pub fn agent_choice(&self) -> AgentChoice {
        let settings = self.settings.clone();
        AgentChoice {
            agent: self.agent.clone(),
            driver: self.driver,
            model: settings.model,
            effort: settings.effort,
            approvals: settings.approvals,
        }
    }

    /// The agent that it had becomes its last fallback.
    pub fn hand_to(&mut self, next: &AgentChoice) {
        let AgentChoice { agent, driver, model, effort, approvals } = next.clone();
        self.fallback.push(std::mem::replace(&mut self.agent, agent));
        self.fallback.retain(|name| *name != next.agent);
        (self.driver, self.settings.model, self.settings.effort) = (driver, model, effort);
        (self.settings.approvals, self.params) = (approvals, Vec::new());
    }
}
