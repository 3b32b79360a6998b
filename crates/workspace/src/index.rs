//! The user's own index, which a commit must bring up to date without losing what only it holds.

use std::collections::HashMap;

use spine_core::Result;

use crate::{
    diff::{Blob, Files, index_info},
    git::{records, terminated},
    repository::Repository,
};

pub struct Index(HashMap<Vec<u8>, Staged>);

struct Staged {
    blob: Blob,
    assume_unchanged: bool,
    skip_worktree: bool,
}

impl Index {
    pub fn read(repository: &Repository) -> Result<Self> {
        let listed = repository.git().feed(&["ls-files", "--stage", "-v", "-z"], &[])?;
        let entry = |record: &[u8]| {
            let (head, path) = record.split_at(record.iter().position(|byte| *byte == b'\t')?);
            let [tag, mode, id, _] = str::from_utf8(head).ok()?.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            let blob = Blob { mode: mode.to_owned(), id: id.to_owned() };
            let staged = Staged {
                blob,
                assume_unchanged: matches!(tag, "h" | "s"),
                skip_worktree: matches!(tag, "S" | "s"),
            };
            Some((path[1..].to_vec(), staged))
        };
        Ok(Self(records(&listed).filter_map(entry).collect()))
    }

    pub fn blob(&self, path: &[u8]) -> Option<&Blob> {
        self.0.get(path).map(|staged| &staged.blob)
    }

    /// Puts `files` in the user's index, with the flags that their paths had. `like` is any object id.
    pub fn write(&self, repository: &Repository, files: &Files, like: &str) -> Result<()> {
        let git = repository.git();
        git.feed(&["update-index", "-z", "--index-info"], &index_info(files, like))?;
        let flagged = |has_flag: fn(&Staged) -> bool| {
            let present = files.iter().filter(|(_, blob)| blob.is_some()).map(|(path, _)| path);
            terminated(present.filter(|path| self.0.get(*path).is_some_and(has_flag)))
        };
        for (flag, paths) in [
            ("--assume-unchanged", flagged(|staged| staged.assume_unchanged)),
            ("--skip-worktree", flagged(|staged| staged.skip_worktree)),
        ] {
            if !paths.is_empty() {
                git.feed(&["update-index", flag, "-z", "--stdin"], &paths)?;
            }
        }
        Ok(())
    }
}
