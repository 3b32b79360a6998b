//! The difference between two states of a folder.

use std::{collections::BTreeMap, path::Path};

use spine_core::{
    Result,
    receipt::{FileChange, FileStatus},
};

use super::{
    git::{Git, records, terminated},
    root::Root,
    state::State,
};

pub const MAX_PATCH_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blob {
    pub mode: String,
    pub id: String,
}

/// One path that differs between two trees.
#[derive(Clone, Debug)]
pub struct Entry {
    pub before: Option<Blob>,
    pub after: Option<Blob>,
    added: Option<u64>,
    removed: Option<u64>,
}

pub type Entries = BTreeMap<Vec<u8>, Entry>;

pub fn entries(git: &Git, before: &str, after: &str) -> Result<Entries> {
    let mut entries = Entries::new();
    if before == after {
        return Ok(entries);
    }
    let output =
        git.feed(&["diff-tree", "-r", "-z", "--no-renames", "--raw", "--numstat", before, after], &[])?;
    let mut records = records(&output);
    while let Some(record) = records.next() {
        if let Some(raw) = record.strip_prefix(b":") {
            let raw = String::from_utf8_lossy(raw);
            let ([old_mode, new_mode, old_id, new_id, _], Some(path)) =
                (&raw.split(' ').collect::<Vec<_>>()[..], records.next())
            else {
                continue;
            };
            let blob = |mode: &str, id: &str| {
                (mode != "000000").then(|| Blob { mode: mode.to_owned(), id: id.to_owned() })
            };
            let entry = Entry {
                before: blob(old_mode, old_id),
                after: blob(new_mode, new_id),
                added: None,
                removed: None,
            };
            entries.insert(path.to_vec(), entry);
        } else if let [added, removed, path] = record.splitn(3, |byte| *byte == b'\t').collect::<Vec<_>>()[..]
            && let Some(entry) = entries.get_mut(path)
        {
            let number = |digits: &[u8]| str::from_utf8(digits).ok()?.parse().ok();
            (entry.added, entry.removed) = (number(added), number(removed));
        }
    }
    Ok(entries)
}

/// Input for `git update-index -z --index-info`. `like` is any object id, for the length of the null one.
pub fn index_info(files: &BTreeMap<Vec<u8>, Option<Blob>>, like: &str) -> Vec<u8> {
    terminated(files.iter().map(|(path, blob)| {
        let head = blob.as_ref().map_or_else(
            || format!("0 {}", "0".repeat(like.len())),
            |blob| format!("{} {}", blob.mode, blob.id),
        );
        [head.as_bytes(), b"\t", path].concat()
    }))
}

/// Writes the tree that is `base` with `files` put in or taken out.
pub fn tree_with(
    git: &Git,
    scratch: &Path,
    base: &str,
    files: &BTreeMap<Vec<u8>, Option<Blob>>,
) -> Result<String> {
    let git =
        git.clone().env("GIT_INDEX_FILE", scratch.join("draft-index")).config(&["core.splitIndex=false"]);
    git.text(&["read-tree", base])?;
    git.feed(&["update-index", "-z", "--index-info"], &index_info(files, base))?;
    git.text(&["write-tree", "--missing-ok"])
}

/// How the files whose content was not kept have changed.
pub fn unread_changes<'a>(
    before: &'a State,
    after: &'a State,
) -> impl Iterator<Item = (&'a String, FileStatus)> {
    let present = after.unread.iter().filter_map(|(path, stamp)| match before.unread.get(path) {
        None => Some((path, FileStatus::Added)),
        Some(old) => (old != stamp).then_some((path, FileStatus::Modified)),
    });
    let gone = before.unread.keys().filter(|path| !after.unread.contains_key(*path) && !after.ignores(path));
    present.chain(gone.map(|path| (path, FileStatus::Deleted)))
}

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
        let (git, now) = (self.git(), State::current(self)?);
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
