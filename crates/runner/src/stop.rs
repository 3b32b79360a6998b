//! Why a cycle ends short of success.

use spine_core::{Error, Failure, Reason};

#[derive(Clone, Debug)]
pub enum Stop {
    Failed(Failure),
    /// By whom.
    Cancelled(String),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(Failure { reason: Reason::RunnerError, error })
    }
}
