//! Parts the agent's changes from the user's own uncommitted work.

use std::collections::{BTreeMap, BTreeSet};

use spine_core::{Result, changes::FileStatus};

use crate::{
    diff::{Blob, Entries, Files, entries, merged, tree_with, unread_changes},
    git::records,
    index::Index,
    paths::{bytes_of, key},
    repository::Repository,
    root::Root,
};

#[derive(Default)]
pub struct OwnWork {
    /// The agent's version of each file that is not yet committed.
    pub files: Files,
    /// Files in which the agent's work cannot be parted from the user's.
    pub left_out: BTreeSet<Vec<u8>>,
}

impl Root {
    /// `first_head` is the commit that the cycle began on, and `head` the one that its commit will follow.
    pub fn own_work(&self, repository: &Repository, first_head: &str, head: &str) -> Result<OwnWork> {
        let (git, mut work) = (self.git(), OwnWork::default());
        let users = entries(&git, first_head, &self.first_tree)?;
        let uncommitted = entries(&git, head, &self.latest.tree)?;
        let touched = entries(&git, &self.before.tree, &self.latest.tree)?;
        let mut own = touched.clone();
        own.retain(|path, _| uncommitted.contains_key(path));
        let committed = |path: &[u8]| match uncommitted.get(path) {
            Some(entry) => entry.before.as_ref(),
            None => touched.get(path).or(users.get(path)).and_then(|entry| entry.after.as_ref()),
        };
        let is_staged = |path: &[u8]| self.before.staged.contains(&key(path));
        // The agent's edit, applied to the committed version in place of the user's.
        let replay =
            |path: &[u8], before: Option<&Blob>, after: Option<&Blob>| match (committed(path), before, after)
            {
                (Some(committed), Some(before), Some(after)) if !is_staged(path) => {
                    merged(&git, &self.scratch, [committed, before, after])
                }
                _ => Ok(None),
            };
        let moved = self.moved_work(&users, &touched)?;
        for (path, entry) in &own {
            let version = match moved.get(path) {
                _ if self.before.repositories.iter().any(|inside| key(path).starts_with(inside)) => None,
                Some(_) if is_staged(path) => None,
                Some(source) => replay(source, users[source].after.as_ref(), entry.after.as_ref())?.map(Some),
                None if users.contains_key(path) || is_staged(path) => {
                    replay(path, entry.before.as_ref(), entry.after.as_ref())?.map(Some)
                }
                None => Some(entry.after.clone()),
            };
            match version {
                Some(version) => drop(work.files.insert(path.clone(), version)),
                None => drop(work.left_out.insert(path.clone())),
            }
        }
        for (path, source) in &moved {
            // The user's edit lives on under the new name.
            if work.files.contains_key(path) && own.get(source).is_some_and(|entry| entry.after.is_none()) {
                work.left_out.remove(source);
                work.files.insert(source.clone(), None);
            }
        }
        let unread =
            unread_changes(&self.before, &self.latest).filter(|(_, status)| *status != FileStatus::Deleted);
        work.left_out.extend(unread.map(|(path, _)| bytes_of(path)));
        self.link_new_submodules(repository, &mut work.files)?;
        Ok(work)
    }

    /// The agent's files that it renamed or copied from one with the user's work in it, each with that source.
    fn moved_work(&self, users: &Entries, own: &Entries) -> Result<BTreeMap<Vec<u8>, Vec<u8>>> {
        let (mut deleted, mut edited) = (Files::new(), Files::new());
        for (path, entry) in users.iter().filter(|(_, entry)| entry.after.is_some()) {
            let source = ([b"from/", &path[..]].concat(), entry.after.clone());
            if own.get(path).is_some_and(|own| own.after.is_none()) {
                deleted.extend([source]);
            } else if entry.before.is_some() {
                edited.extend([source]);
            }
        }
        let mut moved = BTreeMap::new();
        // A copy must be close, since a new file may merely resemble an old one. A rename may replace a file.
        for (sources, likeness, may_replace) in [(edited, "-C90%", false), (deleted, "-C30%", true)] {
            let written = own
                .iter()
                .filter(|(_, entry)| entry.after.is_some() && (may_replace || entry.before.is_none()));
            let targets: Files =
                written.map(|(path, entry)| ([b"to/", &path[..]].concat(), entry.after.clone())).collect();
            if sources.is_empty() || targets.is_empty() {
                continue;
            }
            let (git, empty) = (self.git(), self.empty_tree()?);
            let [from, to] = [&sources, &targets].map(|files| tree_with(&git, &self.scratch, &empty, files));
            let args = [
                "diff-tree",
                "-r",
                "-z",
                likeness,
                "--no-rename-empty",
                "--diff-filter=RC",
                "--name-status",
                &from?,
                &to?,
            ];
            for [_, source, target] in Vec::from_iter(records(&git.feed(&args, &[])?)).as_chunks().0 {
                moved.insert(target["to/".len()..].to_vec(), source["from/".len()..].to_vec());
            }
        }
        Ok(moved)
    }

    /// After `git submodule add`, the folder is committed as a link, and not as its files.
    fn link_new_submodules(&self, repository: &Repository, files: &mut Files) -> Result<()> {
        let new: Vec<Vec<u8>> = self
            .latest
            .repositories
            .difference(&self.before.repositories)
            .map(|path| bytes_of(path))
            .collect();
        if new.is_empty() {
            return Ok(());
        }
        let index = Index::read(repository)?;
        for folder in new {
            let path = &folder[..folder.len() - 1];
            if let Some(link) = index.blob(path).filter(|blob| blob.is_link()) {
                files.retain(|inside, _| !inside.starts_with(&folder));
                files.insert(path.to_vec(), Some(link.clone()));
            }
        }
        Ok(())
    }
}
