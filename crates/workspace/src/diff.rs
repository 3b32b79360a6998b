//! The difference between two states of a folder.

use std::{collections::BTreeMap, path::Path};

use spine_core::{Result, changes::FileStatus};

use crate::{
    git::{Git, records, terminated},
    state::State,
};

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
    pub added: Option<u64>,
    pub removed: Option<u64>,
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
