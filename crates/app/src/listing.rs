//! Which cycles a list shows.

use std::path::{Path, PathBuf};

use spine_core::{Receipt, Status};
use spine_timeline::derived::{CycleFilter, Stage};

use crate::app::App;

impl App {
    /// The folder of the project with this name.
    pub fn project_folder(&self, name: &str) -> Option<PathBuf> {
        self.projects
            .get(name)
            .map(|project| project.path.canonicalize().unwrap_or_else(|_| project.path.clone()))
    }
}

/// What the ledger's index cannot tell, so that each cycle must be read.
#[derive(Default)]
pub struct Narrowing {
    status: Option<Status>,
    /// It must have all of these.
    labels: Vec<String>,
    /// It works in this folder, or in a worktree's copy of it.
    folder: Option<PathBuf>,
}

impl Narrowing {
    /// Also narrows `filter` as far as the index can.
    pub fn new(
        filter: &mut CycleFilter,
        status: Option<Status>,
        folder: Option<PathBuf>,
        labels: Vec<String>,
    ) -> Self {
        filter.stage =
            status.map(|status| if status.is_final() { Stage::Ended(status) } else { Stage::Unfinished });
        filter.dispatched |= !labels.is_empty();
        Self { status, labels, folder }
    }

    /// Whether the index alone gives just those that are wanted.
    pub fn is_empty(&self) -> bool {
        self.status.is_none_or(Status::is_final) && self.labels.is_empty() && self.folder.is_none()
    }

    pub fn admits(&self, receipt: &Receipt) -> bool {
        let cwd = &receipt.config.requested.cwd;
        let is_in = |folder: &Path| {
            receipt
                .worktree
                .as_ref()
                .map_or(cwd.clone(), |worktree| worktree.original_of(cwd))
                .starts_with(folder)
        };
        self.status.is_none_or(|status| status == receipt.status)
            && self.labels.iter().all(|label| receipt.labels.contains(label))
            && self.folder.as_deref().is_none_or(is_in)
    }
}
