//! Snapshots, diffs, commits and worktrees. All of Spine's use of git is here.

pub mod branch;
mod changes;
mod commit;
mod diff;
pub mod discard;
mod git;
mod index;
pub mod instructions;
mod interrupt;
mod leftovers;
pub mod merge;
mod overlay;
mod own_work;
mod paths;
mod placeholders;
pub mod remote;
mod repository;
pub mod revisions;
mod root;
mod snapshot;
mod state;
mod task_change;
pub mod worktree;
pub mod worktree_setup;

pub use changes::Rewrite;
pub use commit::PlannedCommit;
pub use interrupt::interruptible;
pub use leftovers::{forget_old_leftovers, forget_older};
pub use overlay::View;
pub use paths::{has_entries, ignored_work, is_cache, is_lock_file};
pub use repository::{Repository, root_of};
pub use snapshot::Workspace;
pub use task_change::{ChangedFile, TaskChange, Version};
