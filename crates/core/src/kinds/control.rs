//! Requests to a running cycle. Anyone allowed to may append them; the runner follows them.

use serde::{Deserialize, Serialize};

use crate::{CycleId, Request, job::JobOptions};

/// Its id derives from the approval's, so two answers have one winner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovalAnswered {
    pub approval_id: String,
    pub allow: bool,
    pub by: String,
}

impl ApprovalAnswered {
    /// Who answers a request that needs no answer any more.
    pub const WITHDRAWN: &str = "the agent, which withdrew it";
    /// Begins the name of the policy that answered.
    pub const POLICY: &str = "--approvals ";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CancelRequested {
    pub by: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SteerRequested {
    pub text: String,
    pub by: String,
}

/// The cycle's agent asks for a child.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DelegationRequested {
    pub child: CycleId,
    pub request: Request,
    pub continue_parent: bool,
    /// An earlier child, whose conversation this one goes on with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continues: Option<CycleId>,
    /// Set if `child` is a job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<JobAsk>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobAsk {
    Ship(JobOptions),
    /// It has been given a command, and needs a process outside the agent's tree.
    Wake,
}

/// Ties a requester's key to one cycle. Its id derives from the key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DispatchReserved {
    pub cycle: CycleId,
    /// A digest of what was asked for.
    pub order: String,
    /// The machine that dispatches it.
    pub server: String,
}
