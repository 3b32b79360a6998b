//! Everything between a request and its runner: `submit`, the queue and its dispatcher, recovery, delegation, workers,
//! deliveries and schedules.

mod admission;
pub mod attached;
pub mod control;
mod defaults;
pub mod delegation;
pub mod delivery;
mod dependencies;
pub mod detached;
mod dispatcher;
mod follow_up;
pub mod idempotency;
pub mod job_folder;
mod needs;
pub mod outbox;
mod plan;
mod provider_wait;
pub mod queue;
mod record;
pub mod recovery;
mod resolve;
mod run;
pub mod schedule;
mod send;
pub mod start_dispatcher;
pub mod step;
mod submit;
mod task;
mod trial;
mod validate;
mod verify;
mod worker;
mod worker_policy;

pub use dispatcher::Dispatcher;
pub use run::Local;
pub use send::worker_for_job;
pub use submit::{Submission, Submitted, probe, submit};
pub use task::Order;
pub use trial::{check_commit, hold_folder, try_checks};
pub use validate::MAX_PROMPT_BYTES;
pub use verify::{Commits, Verification, verify_commits};
pub use worker::{Worker, WorkerNews};
pub use worker_policy::{WorkerConfig, within_offer};
