//! Snapshots, diffs, commits and worktrees. All of Spine's use of git is here.

mod changes;
mod commit;
mod diff;
mod git;
mod placeholders;
mod repository;
mod root;
mod snapshot;
mod state;
pub mod worktree;

pub use repository::{Repository, root_of};
pub use snapshot::Workspace;
