//! What a running cycle needs from the crate that starts cycles.

use std::path::Path;

use spine_core::{CycleId, Result, fold::Record, kinds::DelegationRequested};

pub trait Dispatch: Sync {
    /// Starts a child, or records why not. It fails only if that cannot be recorded.
    fn spawn_child(&self, parent: &Record, asked: DelegationRequested) -> Result<()>;

    /// Sees to it that these unfinished cycles have a runner or a dispatcher.
    fn keep_going(&self, cycles: &[CycleId]);

    /// Whether a queued cycle is to work in this folder or below it.
    fn is_awaited(&self, folder: &Path) -> bool;
}
