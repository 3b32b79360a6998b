//! What a folder holds at one moment.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File, Metadata},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use spine_core::{Error, Result, text::grouped};

use crate::{
    git::{Git, records, terminated},
    paths::{as_path, bytes_of, key},
};

/// Files that git does not track are copied up to these limits. Beyond them, a change is seen by size and time.
const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_COPIED_BYTES: u64 = 128 << 20;
const MAX_COPIED_FILES: usize = 5_000;
const MAX_UNTRACKED_FILES: usize = 200_000;

/// Lists what has changed, each untracked file, and what is ignored.
pub const STATUS: &[&str] = &[
    "status",
    "--porcelain",
    "-z",
    "--untracked-files=all",
    "--ignored=matching",
    "--no-renames",
    "--ignore-submodules=all",
];

/// Size, and the times of the last write and the last change of any kind.
pub type Stamp = (u64, i64, i64, i64, i64);

/// Its paths are [`key`]s.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    /// A git tree of every file whose content was kept.
    pub tree: String,
    pub unread: BTreeMap<String, Stamp>,
    /// Files with their stamps, and folders with a final slash.
    pub ignored: BTreeMap<String, Option<Stamp>>,
    /// In the first state, what the user had staged.
    pub staged: BTreeSet<String>,
    /// Repositories inside the folder that are no submodules, each with a final slash.
    #[serde(default)]
    pub repositories: BTreeSet<String>,
}

/// What `git status` found, against Spine's own index.
#[derive(Default)]
struct Status {
    gone: Vec<Vec<u8>>,
    changed: Vec<Vec<u8>>,
    untracked: Vec<Vec<u8>>,
    /// Repositories that git did not enter.
    nested: Vec<Vec<u8>>,
    staged: BTreeSet<String>,
    ignored: BTreeMap<String, Option<Stamp>>,
}

/// What is looked at.
pub struct Folder<'a> {
    pub top: &'a Path,
    pub git: Git,
    pub excluded: &'a [PathBuf],
    /// New files are copied whatever their size and number, since they are to be committed.
    pub keeps_new_files: bool,
}

impl State {
    /// `first` and `last` are earlier looks, or empty.
    pub fn read(root: &Folder<'_>, first: &Self, last: &Self) -> Result<Self> {
        let (mut found, mut repositories) = (status(root)?, last.repositories.clone());
        while !found.nested.is_empty() {
            let known = repositories.len();
            repositories.extend(found.nested.iter().map(|path| key(path)));
            enter(&root.git, &found.nested)?;
            found = status(root)?;
            if repositories.len() == known {
                break;
            }
        }
        let Status { mut gone, changed, untracked, staged, mut ignored, .. } = found;
        if untracked.len() > MAX_UNTRACKED_FILES {
            let (folder, limit) = (root.top.display(), grouped(MAX_UNTRACKED_FILES as u64));
            return Err(Error::new(format!("{folder} has over {limit} files that git does not track"))
                .hint("Run in a smaller folder, or list the large ones in a .gitignore."));
        }
        let (mut stored, mut unread, mut copied) = (Vec::new(), BTreeMap::new(), (0, 0));
        for (path, tracked) in changed
            .into_iter()
            .map(|path| (path, true))
            .chain(untracked.into_iter().map(|path| (path, false)))
        {
            let (name, full) = (key(&path), root.top.join(as_path(&path)));
            if root.excluded.iter().any(|folder| full.starts_with(folder)) {
                continue;
            }
            // It stays what it was when the agent only stops ignoring it.
            if let Some(rule) = first.ignoring(&name).filter(|_| !tracked) {
                ignored
                    .entry(rule.to_owned())
                    .or_insert_with(|| stamp_at(&root.top.join(as_path(&bytes_of(rule)))));
                continue;
            }
            let Some(file) =
                fs::symlink_metadata(&full).ok().filter(|file| file.is_file() || file.is_symlink())
            else {
                gone.push(path);
                continue;
            };
            let fits =
                file.len() <= MAX_FILE_BYTES && copied.0 < MAX_COPIED_FILES && copied.1 < MAX_COPIED_BYTES;
            let wanted = tracked || ((fits || root.keeps_new_files) && !last.unread.contains_key(&name));
            if wanted && (file.is_symlink() || File::open(&full).is_ok()) {
                copied = if tracked { copied } else { (copied.0 + 1, copied.1 + file.len()) };
                stored.push(path);
            } else {
                unread.insert(name, stamp(&file));
            }
        }
        let git = &root.git;
        let unchanged = gone.is_empty() && stored.is_empty() && !last.tree.is_empty();
        if !gone.is_empty() {
            git.feed(&["update-index", "--force-remove", "-z", "--stdin"], &terminated(gone))?;
        }
        if !stored.is_empty() {
            git.feed(
                &["update-index", "--add", "--remove", "--replace", "-z", "--stdin"],
                &terminated(stored),
            )?;
        }
        let tree = if unchanged { last.tree.clone() } else { git.text(&["write-tree", "--missing-ok"])? };
        Ok(Self { tree, unread, ignored, staged, repositories })
    }

    /// Whether an ignored path has appeared or changed since this state.
    pub fn is_news(&self, path: &str, stamp: &Option<Stamp>) -> bool {
        self.ignored
            .get(path)
            .map_or(!self.ignores(path) && !self.unread.contains_key(path), |old| old != stamp)
    }

    pub fn ignores(&self, path: &str) -> bool {
        self.ignoring(path).is_some()
    }

    /// The ignored file or folder that `path` is, or is in.
    fn ignoring<'p>(&self, path: &'p str) -> Option<&'p str> {
        let folders = path.match_indices('/').map(|(end, _)| &path[..=end]);
        folders.chain([path]).find(|each| self.ignored.contains_key(*each))
    }
}

fn status(root: &Folder<'_>) -> Result<Status> {
    let output = root.git.feed(STATUS, &[])?;
    let mut status = Status::default();
    for record in records(&output) {
        let [staged, worktree, _, path @ ..] = record else { continue };
        if !b" ?!".contains(staged) {
            status.staged.insert(key(path));
        }
        match (staged, worktree) {
            (b'!', _) => drop(status.ignored.insert(key(path), stamp_at(&root.top.join(as_path(path))))),
            (b'?', _) if path.ends_with(b"/") => status.nested.push(path.to_vec()),
            (b'?', _) => status.untracked.push(path.to_vec()),
            (_, b' ') => {}
            (staged, b'D') if *staged != b'U' => status.gone.push(path.to_vec()),
            _ => status.changed.push(path.to_vec()),
        }
    }
    Ok(status)
}

/// Git treats a repository inside the folder as a plain folder, with its ignore rules, once the index has an entry in it.
/// So git need not be run there, where the agent may have written its config. The next look removes these entries.
fn enter(git: &Git, repositories: &[Vec<u8>]) -> Result<()> {
    let entry = format!("100644 {}\t", git.text(&["hash-object", "-w", "--stdin"])?);
    let entries = repositories.iter().map(|path| [entry.as_bytes(), path, b".spine-absent"].concat());
    git.feed(&["update-index", "-z", "--index-info"], &terminated(entries)).map(drop)
}

/// `None` for a folder.
pub fn stamp_at(path: &Path) -> Option<Stamp> {
    fs::symlink_metadata(path).ok().filter(|file| !file.is_dir()).as_ref().map(stamp)
}

fn stamp(file: &Metadata) -> Stamp {
    (file.len(), file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec())
}
