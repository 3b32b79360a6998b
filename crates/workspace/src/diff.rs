//! The difference between two states of a folder.

use std::{collections::BTreeMap, fs, path::Path};

use serde::{Deserialize, Serialize};
use spine_core::{
    Context, Result,
    changes::{Commit, FileChange, FileStatus},
};

use crate::{
    git::{Git, records, terminated},
    state::State,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub mode: String,
    pub id: String,
}

impl Blob {
    /// A submodule's commit, in place of a file.
    pub fn is_link(&self) -> bool {
        self.mode == "160000"
    }
}

/// Files to put in a tree, or with `None` to take out.
pub type Files = BTreeMap<Vec<u8>, Option<Blob>>;

/// One path that differs between two trees.
#[derive(Clone, Debug)]
pub struct Entry {
    pub before: Option<Blob>,
    pub after: Option<Blob>,
    pub added: Option<u64>,
    pub removed: Option<u64>,
}

impl Entry {
    pub fn described(&self, path: String) -> FileChange {
        let status = match (&self.before, &self.after) {
            (None, _) => FileStatus::Added,
            (_, None) => FileStatus::Deleted,
            _ => FileStatus::Modified,
        };
        FileChange { path, status, added: self.added, removed: self.removed }
    }
}

/// The commits that `rev-list` gives for `range`, oldest first.
pub fn commits_in(git: &Git, range: &[&str]) -> Result<Vec<Commit>> {
    let log =
        git.text(&[&["rev-list", "--reverse", "--max-count=1000", "--pretty=oneline"], range].concat())?;
    let commit = |line: &str| {
        line.split_once(' ').map(|(id, subject)| Commit { id: id.to_owned(), subject: subject.to_owned() })
    };
    Ok(log.lines().filter_map(commit).collect())
}

pub type Entries = BTreeMap<Vec<u8>, Entry>;

pub fn entries(git: &Git, before: &str, after: &str) -> Result<Entries> {
    let mut entries = Entries::new();
    if before == after {
        return Ok(entries);
    }
    let output = git.once(&[before, after], b"diff", || {
        git.feed(&["diff-tree", "-r", "-z", "--no-renames", "--raw", "--numstat", before, after], &[])
    })?;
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
pub fn index_info(files: &Files, like: &str) -> Vec<u8> {
    terminated(files.iter().map(|(path, blob)| {
        let head = blob.as_ref().map_or_else(
            || format!("0 {}", "0".repeat(like.len())),
            |blob| format!("{} {}", blob.mode, blob.id),
        );
        [head.as_bytes(), b"\t", path].concat()
    }))
}

/// Git with a throwaway index that holds `tree`.
pub fn with_index_of(git: &Git, scratch: &Path, tree: &str) -> Result<Git> {
    let git =
        git.clone().env("GIT_INDEX_FILE", scratch.join("draft-index")).config(&["core.splitIndex=false"]);
    git.text(&["read-tree", tree]).map(|_| git)
}

/// The same for commands that only read it, which then share one. `tree` is a whole id.
pub fn with_shared_index_of(git: &Git, scratch: &Path, tree: &str) -> Result<Git> {
    let file = scratch.join(format!("index-of-{tree}"));
    let git = git.clone().env("GIT_INDEX_FILE", &file).config(&["core.splitIndex=false"]);
    if !file.exists() {
        git.text(&["read-tree", tree])?;
    }
    Ok(git)
}

/// `ours`, with the change from `base` to `theirs`. `None` if the two changes touch, or a file is not text.
pub fn merged(git: &Git, scratch: &Path, [ours, base, theirs]: [&Blob; 3]) -> Result<Option<Blob>> {
    let mode = if base.mode == theirs.mode { &ours.mode } else { &theirs.mode }.clone();
    if base.id == theirs.id || base.id == ours.id {
        return Ok(Some(Blob { mode, id: if base.id == theirs.id { ours } else { theirs }.id.clone() }));
    }
    if [ours, base, theirs].iter().any(|blob| !blob.mode.starts_with("100")) {
        return Ok(None);
    }
    let mut args = vec!["merge-file".into(), "--stdout".into()];
    for (name, blob) in [("ours", ours), ("base", base), ("theirs", theirs)] {
        let path = scratch.join(name);
        fs::write(&path, git.feed(&["cat-file", "blob", &blob.id], &[])?)
            .context("cannot write a file to merge")?;
        args.push(path);
    }
    let merged = git.attempt(&args, &[], u64::MAX)?;
    if !merged.success {
        return Ok(None);
    }
    Ok(Some(Blob { mode, id: git.feed_text(&["hash-object", "-w", "--stdin"], &merged.stdout)? }))
}

/// Writes the tree that is `base` with `files` put in or taken out.
pub fn tree_with(git: &Git, scratch: &Path, base: &str, files: &Files) -> Result<String> {
    if files.is_empty() {
        return git.text(&["rev-parse", &format!("{base}^{{tree}}")]);
    }
    let edits = index_info(files, base);
    let written = git.once(&[base], &edits, || {
        let git = with_index_of(git, scratch, base)?;
        git.feed(&["update-index", "-z", "--index-info"], &edits)?;
        git.feed(&["write-tree", "--missing-ok"], &[])
    })?;
    Ok(String::from_utf8_lossy(&written).trim_end().to_owned())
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
