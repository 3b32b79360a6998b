//! A whole task's change, as two git trees, and the trees that lie between them.

use std::{collections::BTreeMap, path::PathBuf};

use spine_core::{Result, changes::FileStatus};

use crate::{
    diff::{Blob, Files, entries, tree_with},
    git::records,
    paths::{bytes_of, key},
    root::Root,
    snapshot::Workspace,
};

/// A larger file is compared only as a whole.
const MAX_TEXT_BYTES: usize = 2 << 20;
const MAX_READ_BYTES: usize = 64 << 20;
/// Keeps a command line within the kernel's limit.
const MAX_ARGUMENTS: usize = 1000;

/// One side of a changed file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    /// `None` for text that is not stored yet.
    id: Option<String>,
    mode: String,
    pub text: String,
    /// Its text is then empty.
    pub is_too_large: bool,
}

impl Version {
    #[must_use]
    pub fn with_text(&self, text: String) -> Self {
        Self { id: None, mode: self.mode.clone(), text, is_too_large: false }
    }
}

#[derive(Clone, Debug)]
pub struct ChangedFile {
    /// From the top of the tree.
    pub path: String,
    pub old: Option<Version>,
    pub new: Option<Version>,
}

impl ChangedFile {
    pub fn status(&self) -> FileStatus {
        match (&self.old, &self.new) {
            (None, _) => FileStatus::Added,
            (_, None) => FileStatus::Deleted,
            _ => FileStatus::Modified,
        }
    }

    /// The old text and the new. A side that is missing is empty.
    pub fn texts(&self) -> [&str; 2] {
        [&self.old, &self.new].map(|version| version.as_ref().map_or("", |version| &version.text))
    }
}

#[derive(Clone, Debug)]
pub struct TaskChange {
    pub top: PathBuf,
    pub old_tree: String,
    pub new_tree: String,
    pub files: Vec<ChangedFile>,
}

impl Workspace {
    /// `old` and `new` are trees or commits.
    pub fn task_change(&self, old: &str, new: &str) -> Result<TaskChange> {
        let root = self.own_root()?;
        let trees =
            root.git().text(&["rev-parse", &format!("{old}^{{tree}}"), &format!("{new}^{{tree}}")])?;
        let (old_tree, new_tree) = trees.split_once('\n').unwrap_or_default();
        let changed = entries(&root.git(), old_tree, new_tree)?;
        // Not only what git takes for text, which a `.gitattributes` decides.
        let blobs = changed.values().flat_map(|entry| entry.before.iter().chain(&entry.after));
        let texts =
            root.texts(blobs.filter(|blob| !blob.is_link()).map(|blob| blob.id.as_str()).collect())?;
        let version = |Blob { id, mode }: Blob| Version {
            text: texts.get(&id).cloned().unwrap_or_default(),
            is_too_large: !texts.contains_key(&id),
            id: Some(id),
            mode,
        };
        let files = changed.into_iter().map(|(path, entry)| ChangedFile {
            path: key(&path),
            old: entry.before.map(version),
            new: entry.after.map(version),
        });
        Ok(TaskChange {
            top: root.top.clone(),
            old_tree: old_tree.to_owned(),
            new_tree: new_tree.to_owned(),
            files: files.collect(),
        })
    }

    /// `base`, with these files put in or taken out.
    pub fn tree_with(&self, base: &str, versions: &[(&str, Option<&Version>)]) -> Result<String> {
        let (root, mut files) = (self.own_root()?, Files::new());
        if versions.is_empty() {
            return Ok(base.to_owned());
        }
        let store = |Version { id, mode, text, .. }: &Version| {
            let write = || root.git().feed_text(&["hash-object", "-w", "--stdin"], text.as_bytes());
            id.clone().map_or_else(write, Ok).map(|id| Blob { id, mode: mode.clone() })
        };
        for (path, version) in versions {
            files.insert(bytes_of(path), version.map(store).transpose()?);
        }
        tree_with(&root.git(), &root.scratch, base, &files)
    }

    /// The text files of `tree` that have `word` in them.
    pub fn files_with(&self, tree: &str, word: &str) -> Result<Vec<String>> {
        let args = ["grep", "-l", "-z", "-I", "-F", "-e", word, tree, "--"];
        let found = self.own_root()?.git().attempt(&args, &[], u64::MAX)?;
        Ok(records(&found.stdout).filter_map(|record| record.get(tree.len() + 1..)).map(key).collect())
    }

    pub fn patch_of(&self, change: &TaskChange, paths: &[&str]) -> Result<String> {
        let mut args =
            vec!["diff-tree", "-r", "-p", "--no-renames", &change.old_tree, &change.new_tree, "--"];
        args.extend(paths.iter().filter(|path| !path.contains('\0')).take(MAX_ARGUMENTS));
        let patch = self.own_root()?.git().env("GIT_LITERAL_PATHSPECS", "1").patch(&args)?;
        Ok(String::from_utf8_lossy(&patch).into_owned())
    }
}

impl Root {
    /// By object id, in two processes however many there are.
    fn texts(&self, ids: Vec<&str>) -> Result<BTreeMap<String, String>> {
        let mut texts = BTreeMap::new();
        if ids.is_empty() {
            return Ok(texts);
        }
        let sizes = self.git().feed_text(
            &["cat-file", "--batch-check=%(objectname) %(objectsize)"],
            ids.join("\n").as_bytes(),
        )?;
        let (mut wanted, mut total) = (Vec::new(), 0);
        for (id, size) in sizes.lines().filter_map(|line| line.split_once(' ')) {
            if let Ok(size @ ..=MAX_TEXT_BYTES) = size.parse()
                && total + size <= MAX_READ_BYTES
            {
                wanted.push((id, size));
                total += size;
            }
        }
        let asked = Vec::from_iter(wanted.iter().map(|(id, _)| *id)).join("\n");
        let (printed, mut start) = (self.git().feed(&["cat-file", "--batch=-"], asked.as_bytes())?, 0);
        for (id, size) in wanted {
            let (head, end) = ("-\n".len(), "\n".len());
            let bytes = printed.get(start + head..start + head + size).unwrap_or_default();
            texts.insert(id.to_owned(), String::from_utf8_lossy(bytes).into_owned());
            start += head + size + end;
        }
        Ok(texts)
    }
}
