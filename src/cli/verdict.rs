//! Exit codes.

use spine_core::{Receipt, Status, job::JobStatus, job_receipt::JobReceipt};

/// How a command that was carried out turned out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Good,
    /// A failed or cancelled cycle, or findings.
    Bad,
    /// The exit code of a program that Spine stood in front of.
    Passed(u8),
}

impl Verdict {
    pub fn of_cycle(receipt: &Receipt) -> Self {
        Self::good_if(!matches!(receipt.status, Status::Failed | Status::Cancelled))
    }

    pub fn of_job(job: &JobReceipt) -> Self {
        Self::good_if(matches!(job.status, JobStatus::Merged | JobStatus::Ready))
    }

    pub fn good_if(good: bool) -> Self {
        if good { Self::Good } else { Self::Bad }
    }
}
