//! What a cycle changed, kept so that its `continue` or `retry` can tell that from the user's own edits, and has the originals.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use spine_core::{Context, Result, changes::FileStatus};

use crate::{
    diff::{Blob, Files, entries, merged, tree_with, unread_changes},
    paths::{bytes_of, key},
    root::Root,
    snapshot::Workspace,
};

const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Serialize, Deserialize)]
struct Leftovers {
    top: PathBuf,
    is_committed: bool,
    /// Each path, as it was before the cycle and as the agent left it. Both are `None` for a new file that was not read.
    files: Vec<(String, Option<Blob>, Option<Blob>)>,
}

impl Workspace {
    /// Writes them to `STEM.json`, and the text of edited files to `STEM.pack`.
    pub fn save_leftovers(&self, stem: &Path, is_committed: bool) -> Result<()> {
        let root = self.own_root()?;
        let read = entries(&root.git(), &root.before.tree, &root.latest.tree)?;
        let mut files: Vec<_> =
            read.into_iter().map(|(path, entry)| (key(&path), entry.before, entry.after)).collect();
        let unread =
            unread_changes(&root.before, &root.latest).filter(|(_, status)| *status == FileStatus::Added);
        files.extend(unread.map(|(path, _)| (path.clone(), None, None)));
        let blobs = files
            .iter()
            .filter(|(_, before, _)| before.is_some())
            .flat_map(|(_, before, after)| before.iter().chain(after));
        let ids: Vec<&str> = blobs.filter(|blob| !blob.is_link()).map(|blob| blob.id.as_str()).collect();
        let pack = if ids.is_empty() { None } else { Some(root.pack(&ids)?) };
        let save = || {
            if let Some(pack) = pack {
                fs::rename(pack, stem.with_extension("pack"))?;
            }
            fs::write(
                stem.with_extension("json"),
                serde_json::to_vec(&Leftovers { top: root.top.clone(), is_committed, files })?,
            )
        };
        save().context("cannot note what it left uncommitted")
    }

    /// Takes an earlier cycle's uncommitted changes out of the baseline, so that they count as this one's. Give the
    /// newest first. What the user has since committed, undone or rewritten stays as it is.
    pub fn take_over_leftovers(&mut self, stem: &Path) -> Result<()> {
        let saved = self.own_root()?.saved_leftovers(stem)?.filter(|saved| !saved.is_committed);
        let Some((root, saved)) = self.roots.first_mut().zip(saved) else { return Ok(()) };
        let git = root.git();
        let head = root.repository.as_ref().and_then(|repository| repository.head.clone());
        let uncommitted = entries(&git, &head.map_or_else(|| root.empty_tree(), Ok)?, &root.before.tree)?;
        let mut without = Files::new();
        for (name, before, after) in saved.files {
            if before.is_none() && root.before.unread.remove(&name).is_some() {
                root.current.unread.remove(&name);
                root.latest.unread.remove(&name);
            }
            let path = bytes_of(&name);
            let version = match (uncommitted.get(&path).map(|entry| &entry.after), &before, &after) {
                (Some(now), ..) if *now == after => Some(before),
                (Some(Some(_)), None, None) => Some(None),
                (Some(Some(now)), Some(before), Some(after)) => {
                    merged(&git, &root.scratch, [now, after, before])?.map(Some)
                }
                _ => None,
            };
            without.extend(version.map(|version| (path, version)));
        }
        root.before.tree = tree_with(&git, &root.scratch, &root.before.tree, &without)?;
        root.first_tree.clone_from(&root.before.tree);
        self.save()
    }

    /// `tree` as it would be without an earlier cycle's changes. `None` if they are no longer kept. A tree that `is_commit`
    /// never had those that were left uncommitted.
    pub fn undo_earlier_cycle(&self, tree: &str, stem: &Path, is_commit: bool) -> Result<Option<String>> {
        let root = self.own_root()?;
        let Some(saved) = root.saved_leftovers(stem)? else { return Ok(None) };
        let (git, mut originals) = (root.git(), Files::new());
        let changed = saved.files.into_iter().filter(|_| saved.is_committed || !is_commit);
        let (as_left, before): (Files, Vec<_>) = changed
            .map(|(name, before, after)| ((bytes_of(&name), after), (bytes_of(&name), before)))
            .unzip();
        let edited_since = entries(&git, &tree_with(&git, &root.scratch, tree, &as_left)?, tree)?;
        for (path, before) in before {
            // The user's own later edit is part of the original.
            let with_edit =
                match (edited_since.get(&path).map(|entry| (&entry.before, &entry.after)), &before) {
                    (Some((Some(left), Some(now))), Some(before)) => {
                        merged(&git, &root.scratch, [now, left, before])?
                    }
                    _ => None,
                };
            originals.insert(path, with_edit.or(before));
        }
        tree_with(&git, &root.scratch, tree, &originals).map(Some)
    }
}

impl Root {
    fn saved_leftovers(&self, stem: &Path) -> Result<Option<Leftovers>> {
        let saved = fs::read(stem.with_extension("json"))
            .ok()
            .and_then(|saved| serde_json::from_slice::<Leftovers>(&saved).ok());
        let saved = saved.filter(|saved| saved.top == self.top);
        if let (Some(_), Ok(pack)) = (&saved, File::open(stem.with_extension("pack"))) {
            self.git().stream(&["unpack-objects", "-q"], pack)?;
        }
        Ok(saved)
    }
}

pub fn forget_old_leftovers(folder: &Path) {
    forget_older(folder, KEPT_FOR);
}

pub fn forget_older(folder: &Path, kept_for: Duration) {
    for file in fs::read_dir(folder).into_iter().flatten().flatten() {
        let age = file.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
        if age > Some(kept_for) {
            fs::remove_file(file.path()).ok();
        }
    }
}
