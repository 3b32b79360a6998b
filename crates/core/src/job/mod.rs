//! A job carries one spec to a branch, as a series of ordinary cycles.

mod id;
mod options;
mod review;
mod status;

pub use id::{JobId, Role};
pub use options::{Issue, JobOptions, MergePolicy, PullRequest};
pub use review::{Review, ReviewFinding, Verdict};
pub use status::JobStatus;
