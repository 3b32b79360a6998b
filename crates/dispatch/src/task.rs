//! What is asked for, and what it becomes once it is resolved.

use std::path::Path;

use serde::{Deserialize, Serialize};
use spine_core::{CycleId, Error, Request, Result, kinds::CycleQueued};

/// What a front door can ask for.
#[derive(Clone, Debug)]
pub enum Order {
    Run(Request),
    /// Goes on with a finished cycle's conversation, under its settings except for those in the request.
    Continue(CycleId, Request),
    /// The same task afresh, likewise.
    Retry(CycleId, Request),
}

/// A cycle that is ready to be recorded.
pub(crate) struct Task {
    pub id: CycleId,
    pub queued: CycleQueued,
    pub deliveries: Vec<Delivery>,
    /// It is for a worker, and all that would take it are silent.
    pub workers_are_silent: bool,
}

/// Where a receipt goes when its cycle has finished.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Delivery {
    Command {
        command: String,
        cwd: std::path::PathBuf,
    },
    Webhook {
        url: String,
    },
    /// A job's receipt, as it was when the job stopped.
    Job {
        receipt: serde_json::Value,
        to: Box<Delivery>,
    },
    /// Continues the parent's conversation, as the cycle `next`, whose receipt goes where the parent's did.
    Parent {
        parent: CycleId,
        next: CycleId,
        then: Vec<Delivery>,
    },
}

/// To a URL, or else to a shell command that runs in `cwd`.
pub(crate) fn delivery(target: &str, cwd: &Path) -> Result<Delivery> {
    let refuse = |why: String| {
        Error::new(format!("an on_finish target {why}"))
            .hint("Give a shell command, or an http or https URL.")
    };
    match target.trim() {
        "" => Err(refuse("is empty".to_owned())),
        url if url.starts_with("http://") || url.starts_with("https://") => match reqwest::Url::parse(url) {
            Ok(_) => Ok(Delivery::Webhook { url: url.to_owned() }),
            Err(cause) => Err(refuse(format!("is not a URL: {cause}"))),
        },
        command => Ok(Delivery::Command { command: command.to_owned(), cwd: cwd.to_owned() }),
    }
}
