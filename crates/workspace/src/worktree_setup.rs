//! The files that set-up and `copy` put in a worktree. They are its environment, and never the agent's work, whether or
//! not git ignores them. The list lies in the worktree's git folder, which no sandbox can write to.

use std::{collections::BTreeSet, fs, os::unix::fs::MetadataExt, path::PathBuf};

use spine_core::{Context, Result};
use walkdir::WalkDir;

use crate::{
    git::records,
    paths::{as_path, bytes_of, is_cache, key},
    repository::Repository,
    state::STATUS,
};

const LIST: &str = "spine-environment.json";

pub(crate) fn environment(checkout: &Repository) -> Vec<String> {
    fs::read(checkout.git_dir.join(LIST))
        .ok()
        .and_then(|list| serde_json::from_slice(&list).ok())
        .unwrap_or_default()
}

/// What git did not track at one moment.
pub struct Untracked(BTreeSet<String>);

impl Untracked {
    pub fn read(checkout: &Repository) -> Result<Self> {
        let listed = checkout.git().feed(STATUS, &[])?;
        Ok(Self(
            records(&listed)
                .filter_map(|record| record.strip_prefix(b"?? ").or(record.strip_prefix(b"!! ")))
                .map(key)
                .collect(),
        ))
    }

    /// Adds to the environment whatever has appeared since.
    pub fn note_new(&self, checkout: &Repository) -> Result<()> {
        let mut all = BTreeSet::from_iter(environment(checkout));
        all.extend(Self::read(checkout)?.0.difference(&self.0).cloned());
        let save = || fs::write(checkout.git_dir.join(LIST), serde_json::to_vec(&all)?);
        save().context("cannot note what set-up made")
    }
}

pub fn paths(checkout: &Repository) -> Vec<PathBuf> {
    environment(checkout).iter().map(|name| checkout.top.join(as_path(&bytes_of(name)))).collect()
}

/// Whether anything in it but a cache was written later, which no diff shows.
pub fn was_edited(checkout: &Repository) -> bool {
    let changed = |file: fs::Metadata| (file.ctime(), file.ctime_nsec());
    let Ok(noted) = checkout.git_dir.join(LIST).metadata().map(changed) else { return false };
    let names = environment(checkout).into_iter().filter(|name| !is_cache(name));
    let files = names.flat_map(|name| WalkDir::new(checkout.top.join(as_path(&bytes_of(&name))))).flatten();
    files.filter_map(|file| file.metadata().ok()).any(|file| changed(file) > noted)
}
