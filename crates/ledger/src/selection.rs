//! Which calls a report covers.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use spine_core::{Spend, Time};
use spine_timeline::derived::{Derived, Fault, SpendRow};

/// Every condition that is set must hold.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The call's cycle has all of these.
    pub labels: Vec<String>,
    /// The call was made in this folder or below it, or its sender gave this as its project.
    pub project: Option<PathBuf>,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.labels.is_empty() && self.project.is_none()
    }

    pub(crate) fn admits(&self, row: &SpendRow<'_>) -> bool {
        if let Some(project) = &self.project
            && !row
                .owner
                .folder
                .or(row.labels.project)
                .is_some_and(|folder| Path::new(folder).starts_with(project))
        {
            return false;
        }
        if self.labels.is_empty() {
            return true;
        }
        let labels = row.owner.labels();
        self.labels.iter().all(|label| labels.contains(label))
    }

    pub(crate) fn sum(&self, index: &Derived<'_>, range: Range<Time>) -> Result<Spend, Fault> {
        let mut spend = Spend::default();
        if self.is_everything() {
            index.totals_in(range, |row| spend += row.figures.spend)?;
        } else {
            index.spent_in(range, |row| {
                if self.admits(row) {
                    spend += row.figures.spend;
                }
            })?;
        }
        Ok(spend)
    }
}
