//! What `spine ship` takes beside the options of `run`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::words;

words! {
    MergePolicy { Ask = "ask", Auto = "auto" }
}

/// What is left out comes from the project's table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct JobOptions {
    /// The branch to merge into. Without one, the branch that is checked out.
    pub into: Option<String>,
    /// An agent that first turns the task into a spec.
    pub plan_with: Option<String>,
    /// Further agents that each make an attempt.
    pub agents: Vec<String>,
    /// How many attempts run side by side.
    pub attempts: Option<usize>,
    /// An agent that reviews the change.
    pub review_with: Option<String>,
    /// `auto` merges work that is good enough, and `ask` leaves that to a person.
    pub merge: Option<MergePolicy>,
    /// Open a pull request on the project's forge.
    pub pr: Option<bool>,
}

impl JobOptions {
    /// These options, with what they leave out taken from `usual`.
    #[must_use]
    pub fn or(self, usual: Self) -> Self {
        Self {
            into: self.into.or(usual.into),
            plan_with: self.plan_with.or(usual.plan_with),
            agents: if self.agents.is_empty() { usual.agents } else { self.agents },
            attempts: self.attempts.or(usual.attempts),
            review_with: self.review_with.or(usual.review_with),
            merge: self.merge.or(usual.merge),
            pr: self.pr.or(usual.pr),
        }
    }

    /// Every agent that they name.
    pub fn named_agents(&self) -> impl Iterator<Item = &String> {
        self.agents.iter().chain(&self.plan_with).chain(&self.review_with)
    }

    /// Whether the job could change a branch with no further word from a person.
    pub fn needs_merge_permission(&self) -> bool {
        self.merge == Some(MergePolicy::Auto) || self.pr == Some(true)
    }

    /// For a requester who may not merge, so that no project's default does it for them.
    #[must_use]
    pub fn without_merging(self) -> Self {
        Self { merge: Some(MergePolicy::Ask), pr: Some(false), ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
}

/// The issue that a job's spec came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Issue {
    pub number: u64,
    pub url: String,
    /// The forge's id for the labelling that started the job. Taking that label away cancels it.
    pub labelling: Option<u64>,
}
