//! What changed in one folder between the first look and the latest.

use spine_core::{Result, changes::FileChange};

use crate::{
    diff::{Blob, Files, entries, tree_with, unread_changes},
    paths::{as_path, bytes_of},
    root::Root,
};

const MAX_IGNORED: usize = 50;

/// A file that was there when the checks began, and that changed while they ran.
#[derive(Clone, Debug)]
pub struct Rewrite {
    /// As a receipt shows it.
    pub name: String,
    /// The agent had changed it too.
    pub is_agents: bool,
    /// It is in the last commit.
    pub is_tracked: bool,
    pub(crate) path: Vec<u8>,
    pub(crate) now: Option<Blob>,
}

impl Root {
    /// The files that differ between the first look and the latest, by path.
    pub fn files(&self) -> Result<Vec<FileChange>> {
        let unread = unread_changes(&self.before, &self.latest).map(|(path, status)| FileChange {
            path: self.shown(&bytes_of(path)),
            status,
            added: None,
            removed: None,
        });
        let stored = entries(&self.git(), &self.before.tree, &self.latest.tree)?;
        let stored = stored.iter().map(|(path, entry)| entry.described(self.shown(path)));
        let mut files: Vec<FileChange> = stored.chain(unread).collect();
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    pub fn patch(&self) -> Result<Vec<u8>> {
        if self.before.tree == self.latest.tree {
            return Ok(Vec::new());
        }
        let prefix = self.prefix.trim_start_matches('/');
        let (from, to) = (format!("--src-prefix=a/{prefix}"), format!("--dst-prefix=b/{prefix}"));
        let args =
            ["diff-tree", "-r", "-p", "--no-renames", &from, &to, &self.before.tree, &self.latest.tree];
        self.git().patch(&args)
    }

    /// Ignored files that were written and new ignored folders; and those that were deleted.
    pub fn ignored_changes(&self) -> [Vec<String>; 2] {
        let place = |key: &str| self.top.join(as_path(&bytes_of(key)));
        let is_spines = |key: &str| self.excluded.iter().any(|folder| place(key).starts_with(folder));
        let written = self
            .latest
            .ignored
            .iter()
            .filter(|(key, stamp)| self.before.is_news(key, stamp))
            .map(|(key, _)| key);
        // One that is no longer listed may only have stopped being ignored.
        let is_gone =
            |key: &&String| !self.latest.ignored.contains_key(*key) && place(key).symlink_metadata().is_err();
        let names = |keys: Vec<&String>| {
            keys.into_iter()
                .filter(|key| !is_spines(key))
                .take(MAX_IGNORED)
                .map(|key| self.shown(&bytes_of(key)))
                .collect()
        };
        [names(written.collect()), names(self.before.ignored.keys().filter(is_gone).collect())]
    }

    /// The files of `tree` that `later` has otherwise.
    pub fn rewrites(&self, tree: &str, later: &str) -> Result<Vec<Rewrite>> {
        let git = self.git();
        let mut changed = entries(&git, tree, later)?;
        changed.retain(|_, entry| entry.before.is_some());
        if changed.is_empty() {
            return Ok(Vec::new());
        }
        let own = entries(&git, &self.before.tree, &self.latest.tree)?;
        let head = self.repository.as_ref().and_then(|repository| repository.head.clone());
        let uncommitted = entries(&git, &head.map_or_else(|| self.empty_tree(), Ok)?, tree)?;
        let rewrites = changed.into_iter().map(|(path, entry)| Rewrite {
            name: self.shown(&path),
            is_agents: own.contains_key(&path),
            is_tracked: uncommitted.get(&path).is_none_or(|entry| entry.before.is_some()),
            now: entry.after,
            path,
        });
        Ok(rewrites.collect())
    }

    /// Counts the new versions of the agent's own files as its work.
    pub fn adopt(&mut self, rewrites: &[Rewrite]) -> Result<()> {
        let own = rewrites.iter().filter(|rewrite| rewrite.is_agents);
        let files: Files = own.map(|rewrite| (rewrite.path.clone(), rewrite.now.clone())).collect();
        if !files.is_empty() {
            self.latest.tree = tree_with(&self.git(), &self.scratch, &self.latest.tree, &files)?;
        }
        Ok(())
    }

    /// Counts what has changed since the latest look as having been there from the start, except in files
    /// that had already changed.
    pub fn overlook_recent(&mut self) -> Result<()> {
        self.look(false)?;
        let (git, now) = (self.git(), self.current.clone());
        let own = entries(&git, &self.before.tree, &self.latest.tree)?;
        let recent = entries(&git, &self.latest.tree, &now.tree)?
            .into_iter()
            .filter(|(path, _)| !own.contains_key(path));
        let recent: Files = recent.map(|(path, entry)| (path, entry.after)).collect();
        if !recent.is_empty() {
            self.before.tree = tree_with(&git, &self.scratch, &self.before.tree, &recent)?;
        }
        for (path, _) in unread_changes(&self.latest, &now) {
            if self.before.unread.get(path) == self.latest.unread.get(path) {
                self.before.unread.remove(path);
                self.before.unread.extend(now.unread.get(path).map(|stamp| (path.clone(), *stamp)));
            }
        }
        let by_checks = now.ignored.iter().filter(|(path, stamp)| self.latest.is_news(path, stamp));
        self.before.ignored.extend(by_checks.map(|(path, stamp)| (path.clone(), *stamp)));
        self.before
            .ignored
            .retain(|path, _| now.ignored.contains_key(path) || !self.latest.ignored.contains_key(path));
        self.latest = now;
        Ok(())
    }
}
