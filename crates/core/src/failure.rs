//! A typed reason, with its explanation for a person.

use crate::{
    Error, Reason,
    provider::{Cause, ProviderFault},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub reason: Reason,
    pub error: Error,
    /// Set if the model's provider is why.
    pub fault: Option<ProviderFault>,
}

impl Reason {
    pub fn because(self, message: impl Into<String>, next_step: impl Into<String>) -> Failure {
        self.failure(Error::new(message).hint(next_step))
    }

    pub fn failure(self, error: Error) -> Failure {
        Failure { reason: self, error, fault: None }
    }
}

impl ProviderFault {
    pub fn failure(self, message: &str) -> Failure {
        const WAYS_OUT: &str =
            "--wait-for-provider 6h waits that out, and --fallback AGENT hands the task on.";
        let next_step = match (self.cause, self.until) {
            (Cause::UsageLimit, Some(until)) => format!("The usage limit resets at {}. {WAYS_OUT}", until.to_the_minute()),
            (Cause::UsageLimit, None) => "The provider gave no time at which the limit resets. See the plan's usage page.".to_owned(),
            (Cause::RateLimit, _) => format!("The provider's rate limit was reached. {WAYS_OUT}"),
            (Cause::Overloaded, _) => format!("The provider is failing, or the network cannot reach it. {WAYS_OUT}"),
            (Cause::NoCredit, _) => "Waiting will not help: add credit, raise the spend limit, or change the plan.".to_owned(),
            (Cause::Login, _) => "The provider refused the agent's credentials. `spine doctor` shows its log-in state.".to_owned(),
            (Cause::Refusal, _) => "The provider declined this task under its usage policy. Read its message, and change the task.".to_owned(),
            (Cause::Other, _) => "Check the model's name and the agent's provider settings. `spine follow --errors` shows each attempt.".to_owned(),
        };
        Failure { reason: Reason::AgentError, error: Error::new(message).hint(next_step), fault: Some(self) }
    }
}
