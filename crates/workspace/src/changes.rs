//! What changed in one folder between the first look and the latest.

use std::collections::BTreeMap;

use spine_core::{
    Result,
    changes::{FileChange, FileStatus},
};

use crate::{
    diff::{entries, tree_with, unread_changes},
    root::Root,
};

const MAX_PATCH_BYTES: u64 = 8 << 20;

impl Root {
    /// The files that differ between the first look and the latest, by path.
    pub fn files(&self) -> Result<Vec<FileChange>> {
        let change = |path: &str, status, added, removed| FileChange {
            path: format!("{}{path}", self.prefix),
            status,
            added,
            removed,
        };
        let unread =
            unread_changes(&self.before, &self.latest).map(|(path, status)| change(path, status, None, None));
        let stored =
            entries(&self.git(), &self.before.tree, &self.latest.tree)?.into_iter().map(|(path, entry)| {
                let status = match (entry.before, entry.after) {
                    (None, _) => FileStatus::Added,
                    (_, None) => FileStatus::Deleted,
                    _ => FileStatus::Modified,
                };
                change(&String::from_utf8_lossy(&path), status, entry.added, entry.removed)
            });
        let mut files: Vec<FileChange> = stored.chain(unread).collect();
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    pub fn patch(&self, warnings: &mut Vec<String>) -> Result<String> {
        if self.before.tree == self.latest.tree {
            return Ok(String::new());
        }
        let prefix = self.prefix.trim_start_matches('/');
        let (from, to) = (format!("--src-prefix=a/{prefix}"), format!("--dst-prefix=b/{prefix}"));
        let args =
            ["diff-tree", "-r", "-p", "--no-renames", &from, &to, &self.before.tree, &self.latest.tree];
        let patch = self.git().attempt(&args, &[], MAX_PATCH_BYTES)?.stdout;
        if str::from_utf8(&patch).is_err() {
            warnings.push(
                "some changed text is not UTF-8, so the stored patch shows it but will not apply".to_owned(),
            );
        }
        let cut = if patch.len() as u64 == MAX_PATCH_BYTES { "\n[the patch was cut at 8 MiB]\n" } else { "" };
        Ok(String::from_utf8_lossy(&patch).into_owned() + cut)
    }

    /// Counts what has changed since the latest look as having been there from the start, except in files
    /// that had already changed.
    pub fn overlook_recent(&mut self) -> Result<()> {
        let (git, now) = (self.git(), self.look()?);
        let own = entries(&git, &self.before.tree, &self.latest.tree)?;
        let recent = entries(&git, &self.latest.tree, &now.tree)?
            .into_iter()
            .filter(|(path, _)| !own.contains_key(path));
        let recent: BTreeMap<_, _> = recent.map(|(path, entry)| (path, entry.after)).collect();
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
        self.latest = now;
        Ok(())
    }
}
