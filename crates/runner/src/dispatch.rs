//! What a running cycle needs from the crate that starts cycles.

use std::path::Path;

use spine_core::{CycleId, Result, Time, fold::Record, kinds::DelegationRequested};

use crate::run_folder::RunFolder;

/// When a paused cycle goes on, and with whom.
pub struct Resumption {
    /// The first of these that is not limited.
    pub agents: Vec<String>,
    /// From then on it tries, even if they all still are.
    pub gives_up_at: Option<Time>,
    pub awaits_answer: bool,
}

pub trait Dispatch: Sync {
    /// Writes the task file with which a cycle that is about to pause goes back in the queue.
    fn save_task(&self, record: &Record, folder: &RunFolder, resumption: Resumption) -> Result<()>;

    /// Starts a child, or records why not. It fails only if that cannot be recorded.
    fn spawn_child(&self, parent: &Record, asked: DelegationRequested) -> Result<()>;

    /// Sees to it that these unfinished cycles have a runner or a dispatcher.
    fn keep_going(&self, cycles: &[CycleId]);

    /// Whether a queued cycle is to work in this folder or below it.
    fn is_awaited(&self, folder: &Path) -> bool;
}
