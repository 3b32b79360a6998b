//! What the model will say.

use std::{collections::VecDeque, time::Duration};

use serde_json::Value;

/// The answer to one model call.
#[derive(Clone, Debug)]
pub struct Step {
    pub(crate) action: Action,
    pub(crate) delay: Duration,
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Say(String),
    Shell(String),
    Tool { name: String, input: Value },
    Refuse(Refusal),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Refusal {
    Status(u16),
    /// With its reset, in Unix seconds.
    UsageLimit(i64),
    NoCredit,
    Policy,
}

impl Step {
    fn new(action: Action) -> Self {
        Self { action, delay: Duration::ZERO }
    }

    pub fn say(text: impl Into<String>) -> Self {
        Self::new(Action::Say(text.into()))
    }

    /// Calls whichever tool runs commands in the agent that is asking.
    pub fn shell(command: impl Into<String>) -> Self {
        Self::new(Action::Shell(command.into()))
    }

    /// Calls a tool by the agent's own name for it. For Codex, `namespace.name` names a tool in a namespace,
    /// and a string as input makes a free-form call.
    pub fn tool(name: impl Into<String>, input: Value) -> Self {
        Self::new(Action::Tool { name: name.into(), input })
    }

    /// Fails the call with an HTTP status.
    pub fn refuse(status: u16) -> Self {
        Self::new(Action::Refuse(Refusal::Status(status)))
    }

    /// Tells a subscriber that the five-hour window is used up until this Unix second.
    pub fn usage_limit(resets_at: i64) -> Self {
        Self::new(Action::Refuse(Refusal::UsageLimit(resets_at)))
    }

    pub fn no_credit() -> Self {
        Self::new(Action::Refuse(Refusal::NoCredit))
    }

    /// Declines the task under the provider's usage policy.
    pub fn decline() -> Self {
        Self::new(Action::Refuse(Refusal::Policy))
    }

    #[must_use]
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }
}

/// Queues of steps, each for the requests that contain its cue.
#[derive(Default)]
pub(crate) struct Scripts(pub Vec<(String, VecDeque<Step>)>);

impl Scripts {
    /// The longest cue that fits wins. With no step left, the model says "done".
    pub fn next(&mut self, request: &str) -> Step {
        let fitting = self
            .0
            .iter_mut()
            .rev()
            .filter(|(cue, steps)| !steps.is_empty() && request.contains(cue.as_str()));
        let step = fitting.max_by_key(|(cue, _)| cue.len()).and_then(|(_, steps)| steps.pop_front());
        step.unwrap_or_else(|| Step::say("done"))
    }
}
