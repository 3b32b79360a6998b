//! Where a cycle stands, and why it failed.

use crate::{evidence::Evidence, words};

words! {
    Status {
        Queued = "queued",
        Running = "running",
        /// For a person to answer, or for its provider.
        Waiting = "waiting",
        Completed = "completed",
        Failed = "failed",
        Cancelled = "cancelled",
        /// A session that Spine did not run.
        Imported = "imported",
    }
}

impl Status {
    /// The one word that says most about how a cycle stands.
    pub fn word(self, reason: Option<Reason>, evidence: Option<&Evidence>) -> &'static str {
        let grade = evidence.and_then(Evidence::word).filter(|_| self == Self::Completed);
        reason.map(Reason::as_str).or(grade).unwrap_or(self.as_str())
    }

    /// Whether it completed, and still must not be shown as a success.
    pub fn needs_a_look(self, evidence: Option<&Evidence>) -> bool {
        self == Self::Completed && evidence.is_some_and(Evidence::needs_a_look)
    }

    pub fn mark_with(self, evidence: Option<&Evidence>) -> char {
        if self.needs_a_look(evidence) { '!' } else { self.mark() }
    }

    pub fn mark(self) -> char {
        match self {
            Self::Queued => '○',
            Self::Running | Self::Waiting => '●',
            Self::Completed => '✓',
            Self::Failed => '✗',
            Self::Cancelled => '–',
            Self::Imported => '↓',
        }
    }

    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Waiting)
    }
}

words! {
    /// Why a cycle failed.
    Reason {
        CheckFailed = "check_failed",
        ConfigMismatch = "config_mismatch",
        SandboxBroken = "sandbox_broken",
        AgentError = "agent_error",
        AgentExited = "agent_exited",
        Timeout = "timeout",
        Stalled = "stalled",
        OverBudget = "over_budget",
        RunnerLost = "runner_lost",
        /// No checks were given, some tool call was denied, and nothing changed.
        Blocked = "blocked",
        /// Spine itself could not go on, as on a full disk.
        RunnerError = "runner_error",
        /// The worker that it was sent to would not, or could not, run it.
        Refused = "refused",
        /// A cycle that it was to start after did not complete.
        DependencyFailed = "dependency_failed",
        SetupFailed = "setup_failed",
        CommitFailed = "commit_failed",
        /// Its checks pass, and its grade is below the one that was required.
        WeakEvidence = "weak_evidence",
        /// The agent was allowed to give up or to ask, and did.
        Declined = "declined",
        /// These four are a job's own.
        NoChange = "no_change",
        ReviewRejected = "review_rejected",
        Conflict = "conflict",
        MergeCheckFailed = "merge_check_failed",
        /// A newer Spine gave a reason that this one does not know.
        Unknown = "unknown",
    }
}

impl Reason {
    /// The nearest reason that the first release knows. It reads an outcome with any other as still queued.
    #[must_use]
    pub fn in_first_release(self) -> Self {
        match self {
            Self::CheckFailed
            | Self::ConfigMismatch
            | Self::SandboxBroken
            | Self::AgentError
            | Self::AgentExited
            | Self::Timeout
            | Self::Stalled
            | Self::OverBudget
            | Self::RunnerLost
            | Self::Blocked
            | Self::RunnerError
            | Self::Refused => self,
            Self::WeakEvidence
            | Self::NoChange
            | Self::ReviewRejected
            | Self::Conflict
            | Self::MergeCheckFailed => Self::CheckFailed,
            Self::Declined => Self::AgentError,
            Self::DependencyFailed => Self::Refused,
            Self::SetupFailed | Self::CommitFailed | Self::Unknown => Self::RunnerError,
        }
    }
}
