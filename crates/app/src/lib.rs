//! What every front door stands on: the config, one way to submit, control and read cycles, and background work.

mod app;
pub mod background;
pub mod commission;
mod config;
mod dispatching;
mod indexing;
pub mod init;
mod jobs;
mod listing;
mod live_config;
mod locations;
pub mod logging;
mod redo;
mod scheduler;
pub mod services;
pub mod wait;
pub mod wait_for_jobs;
pub mod worker;

pub use app::App;
pub use config::{BotConfig, Config, Transcriber, USUAL_URL};
pub use listing::Narrowing;
pub use live_config::LiveConfig;
pub use locations::{database_access, home};
pub use spine_dispatch::{
    Commits, MAX_PROMPT_BYTES, Order, Submission, Submitted, Verification,
    control::{CANCEL_TIME, answer_question, decide, steer, steered_by},
    delegation::{ask_for_child, ask_for_job, ask_to_continue, ask_to_wake},
    idempotency::{Earlier, started_by},
    try_checks, verify_commits,
};
pub use spine_jobs::{Shipment, Shipped, control::MergeOptions, find::Subject, spec::Spec, stats};
pub use spine_runner::{Home, capability, trial};
