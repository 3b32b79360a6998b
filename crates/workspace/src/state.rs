//! What a folder holds at one moment.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    fs::{self, File, Metadata},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use spine_core::{Error, Result, text::grouped};
use walkdir::WalkDir;

use crate::git::{Git, records, terminated};

/// Files that git does not track are copied up to these limits. Beyond them, a change is seen by size and time.
const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_COPIED_BYTES: u64 = 128 << 20;
const MAX_COPIED_FILES: usize = 5_000;
const MAX_UNTRACKED_FILES: usize = 200_000;

/// Size, and the times of the last write and the last change of any kind.
pub type Stamp = (u64, i64, i64, i64, i64);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    /// A git tree of every file whose content was kept.
    pub tree: String,
    pub unread: BTreeMap<String, Stamp>,
    /// Files with their stamps, and folders with a final slash.
    pub ignored: BTreeMap<String, Option<Stamp>>,
    /// In the first state, what the user had staged.
    pub staged: BTreeSet<String>,
}

/// What `git status` found, against Spine's own index.
#[derive(Default)]
struct Status {
    gone: Vec<Vec<u8>>,
    changed: Vec<Vec<u8>>,
    untracked: Vec<Vec<u8>>,
    staged: BTreeSet<String>,
    ignored: BTreeMap<String, Option<Stamp>>,
}

/// What is looked at.
pub struct Folder<'a> {
    pub top: &'a Path,
    pub git: Git,
    pub excluded: &'a [PathBuf],
}

impl State {
    /// `first` and `last` are earlier looks, or empty.
    pub fn read(root: &Folder<'_>, first: &Self, last: &Self) -> Result<Self> {
        let Status { mut gone, changed, untracked, staged, ignored } = status(root)?;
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
            let (name, full) =
                (String::from_utf8_lossy(&path).into_owned(), root.top.join(OsStr::from_bytes(&path)));
            // A file stays the user's when the agent only stops ignoring it.
            if root.excluded.iter().any(|folder| full.starts_with(folder))
                || (!tracked && first.ignores(&name))
            {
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
            let wanted = tracked || (fits && !last.unread.contains_key(&name));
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
        Ok(Self { tree, unread, ignored, staged })
    }

    /// Whether an ignored path has appeared or changed since this state.
    pub fn is_news(&self, path: &str, stamp: &Option<Stamp>) -> bool {
        self.ignored
            .get(path)
            .map_or(!self.ignores(path) && !self.unread.contains_key(path), |old| old != stamp)
    }

    pub fn ignores(&self, path: &str) -> bool {
        self.ignored.contains_key(path)
            || path.match_indices('/').any(|(end, _)| self.ignored.contains_key(&path[..=end]))
    }
}

fn status(root: &Folder<'_>) -> Result<Status> {
    let args = [
        "status",
        "--porcelain",
        "-z",
        "--untracked-files=all",
        "--ignored=matching",
        "--no-renames",
        "--ignore-submodules=all",
    ];
    let output = root.git.feed(&args, &[])?;
    let mut status = Status::default();
    for record in records(&output) {
        let [staged, worktree, _, path @ ..] = record else { continue };
        if !b" ?!".contains(staged) {
            status.staged.insert(String::from_utf8_lossy(path).into_owned());
        }
        match (staged, worktree) {
            (b'!', _) => {
                let file = fs::symlink_metadata(root.top.join(OsStr::from_bytes(path)))
                    .ok()
                    .filter(|file| !file.is_dir());
                status.ignored.insert(String::from_utf8_lossy(path).into_owned(), file.as_ref().map(stamp));
            }
            (b'?', _) if path.ends_with(b"/") => status.untracked.extend(nested_files(root.top, path)),
            (b'?', _) => status.untracked.push(path.to_vec()),
            (_, b' ') => {}
            (staged, b'D') if *staged != b'U' => status.gone.push(path.to_vec()),
            _ => status.changed.push(path.to_vec()),
        }
    }
    Ok(status)
}

/// The files of a repository inside the folder, which git does not enter. Git is not run there, since the
/// agent may have written its config.
fn nested_files(top: &Path, folder: &[u8]) -> Vec<Vec<u8>> {
    let walk = WalkDir::new(top.join(OsStr::from_bytes(folder)))
        .into_iter()
        .filter_entry(|entry| entry.file_name() != ".git");
    let files = walk.flatten().filter(|entry| !entry.file_type().is_dir()).take(MAX_UNTRACKED_FILES + 1);
    files
        .filter_map(|entry| Some(entry.path().strip_prefix(top).ok()?.as_os_str().as_bytes().to_vec()))
        .collect()
}

fn stamp(file: &Metadata) -> Stamp {
    (file.len(), file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec())
}
