//! Why a cycle ends short of success.

use spine_core::{Error, Failure, Reason, Status, kinds::CycleFinished, receipt::Work};

#[derive(Clone, Debug)]
pub enum Stop {
    Failed(Failure),
    /// By whom.
    Cancelled(String),
}

impl Stop {
    /// The outcome of a cycle that has done `work` and ends this way.
    pub fn into_outcome(self, work: Work) -> CycleFinished {
        let (status, reason, error, hints) = match self {
            Self::Cancelled(by) => (Status::Cancelled, None, format!("cancelled by {by}"), Vec::new()),
            Self::Failed(Failure { reason, error, .. }) => {
                (Status::Failed, Some(reason), error.message, error.hints)
            }
        };
        let hint = if hints.is_empty() { None } else { Some(hints.join("\n")) };
        CycleFinished {
            status,
            reason,
            error: Some(error),
            hint,
            verified: false,
            usage_complete: true,
            work,
        }
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(Reason::RunnerError.failure(error))
    }
}
