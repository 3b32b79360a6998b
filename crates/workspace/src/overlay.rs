//! Shows checks the tree of a planned commit, at the folder's own path and with its ignored files, while the folder
//! itself is only read. So editable installs and build caches work, and a kill leaves nothing to undo.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use nix::sys::stat::{Mode, SFlag, mknod};
use spine_core::{Context, Result};
use spine_process::sandbox::Overlay;
use walkdir::WalkDir;

use crate::{
    changes::Rewrite,
    commit::PlannedCommit,
    diff::{Blob, entries, with_index_of},
    git::{records, terminated},
    paths::{as_path, bytes_of, key},
    root::Root,
    snapshot::Workspace,
};

/// How one folder, as last looked at, differs from a tree.
#[derive(Default)]
struct Gap {
    /// The tree has these otherwise, or alone.
    changed: Vec<Vec<u8>>,
    /// The tree lacks these. A folder has a final slash.
    extra: BTreeSet<Vec<u8>>,
}

impl Workspace {
    /// The paths in which the folder, as last looked at, differs from the planned commit.
    pub fn differences(&self, planned: &PlannedCommit) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for (root, tree) in self.trees_of(planned)? {
            let Gap { changed, extra } = root.gap(&tree)?;
            let mut paths: BTreeSet<&Vec<u8>> = changed.iter().chain(&extra).collect();
            // A folder is named only if it is empty.
            paths.retain(|path| {
                !path.ends_with(b"/") || extra.iter().all(|other| other == *path || !other.starts_with(path))
            });
            names.extend(paths.into_iter().map(|path| root.shown(path)));
        }
        Ok(names)
    }

    /// A layer that makes the folder, as last looked at, into the planned commit.
    pub fn overlay(&self, planned: &PlannedCommit) -> Result<Overlay> {
        let (own, _) = self.own_repository()?;
        let scratch = tempfile::Builder::new()
            .prefix("overlay-")
            .tempdir_in(&own.scratch)
            .context("cannot make a layer")?
            .keep();
        let overlay =
            Overlay { folder: own.top.clone(), layer: scratch.join("layer"), work: scratch.join("work") };
        fs::create_dir(&overlay.layer)
            .and_then(|()| fs::create_dir(&overlay.work))
            .context("cannot make a layer")?;
        for (root, tree) in self.trees_of(planned)? {
            let layer = overlay.layer.join(root.top.strip_prefix(&own.top).unwrap_or(Path::new("")));
            let Gap { changed, extra } = root.gap(&tree)?;
            let args = ["checkout-index", "-f", "-z", "--stdin", &format!("--prefix={}/", layer.display())];
            with_index_of(&root.git(), &root.scratch, &tree)?.feed(&args, &terminated(changed))?;
            for path in extra {
                hide(&layer, as_path(path.strip_suffix(b"/").unwrap_or(&path)))
                    .context("cannot hide a file from the checks")?;
            }
        }
        Ok(overlay)
    }

    /// The files of the planned commit that were changed through `overlay`.
    pub fn rewritten_in(&self, overlay: &Overlay, planned: &PlannedCommit) -> Result<Vec<Rewrite>> {
        let (root, _) = self.own_repository()?;
        let git = with_index_of(&root.git(), &root.scratch, &planned.tree)?
            .env("GIT_WORK_TREE", &overlay.layer)
            .cwd(&overlay.layer);
        let listed = git.feed(&["ls-files", "-z"], &[])?;
        let files: BTreeSet<PathBuf> = records(&listed).map(|path| as_path(path).to_owned()).collect();
        let (mut covered, mut walk) =
            (BTreeMap::new(), WalkDir::new(&overlay.layer).min_depth(1).into_iter());
        while let Some(entry) = walk.next() {
            let Ok(entry) = entry else { continue };
            let path = entry.path().strip_prefix(&overlay.layer).unwrap_or(entry.path());
            let mut below =
                files.range(path.to_owned()..).take_while(|file| file.starts_with(path)).peekable();
            let (is_folder, is_submodule) = (
                entry.file_type().is_dir(),
                root.top.join(path).join(".git").exists() && files.contains(path),
            );
            if below.peek().is_none() || is_submodule {
                if is_folder {
                    walk.skip_current_dir();
                }
            } else if !is_folder || is_opaque(entry.path()) {
                for file in below {
                    let kind = overlay.layer.join(file).symlink_metadata().map(|file| file.file_type());
                    covered.insert(
                        file.as_os_str().as_bytes(),
                        kind.is_ok_and(|kind| kind.is_file() || kind.is_symlink()),
                    );
                }
            }
        }
        for (flag, present) in [("--force-remove", false), ("--add", true)] {
            let paths = covered.iter().filter(|(_, is_there)| **is_there == present).map(|(path, _)| path);
            git.feed(&["update-index", flag, "-z", "--stdin"], &terminated(paths))?;
        }
        root.rewrites(&planned.tree, &git.text(&["write-tree", "--missing-ok"])?)
    }

    /// The cycle's folder and each submodule in it, with the tree that the planned commit gives it.
    fn trees_of(&self, planned: &PlannedCommit) -> Result<Vec<(&Root, String)>> {
        let mut trees = vec![(self.own_repository()?.0, planned.tree.clone())];
        for root in self.roots[1..].iter().filter(|root| !root.prefix.starts_with('/')) {
            let parent = trees
                .iter()
                .rev()
                .find_map(|(parent, tree)| Some((parent, tree, root.top.strip_prefix(&parent.top).ok()?)));
            let Some((parent, tree, path)) = parent else { continue };
            let link = parent.git().answer(&[
                "rev-parse",
                "-q",
                "--verify",
                &format!("{tree}:{}", path.display()),
            ])?;
            let tree = match link {
                Some(commit) if root.repository.is_some() => {
                    root.git().text(&["rev-parse", &format!("{commit}^{{tree}}")])?
                }
                _ => root.empty_tree()?,
            };
            trees.push((root, tree));
        }
        Ok(trees)
    }
}

impl Root {
    fn gap(&self, tree: &str) -> Result<Gap> {
        let (git, mut gap) = (self.git(), Gap::default());
        let differing = entries(&git, &self.current.tree, tree)?;
        let is_link = |blob: &Option<Blob>| blob.as_ref().is_some_and(|blob| blob.is_link());
        let links =
            differing.iter().filter(|(_, entry)| is_link(&entry.after)).map(|(path, _)| as_path(path));
        let links: Vec<&Path> = links.collect();
        for (path, entry) in &differing {
            match entry.after {
                // A submodule is compared on its own.
                _ if is_link(&entry.before) || links.iter().any(|link| as_path(path).starts_with(link)) => {}
                Some(_) => gap.changed.push(path.clone()),
                None => drop(gap.extra.insert(path.clone())),
            }
        }
        gap.extra.extend(self.current.unread.keys().map(|path| bytes_of(path)));
        // Git keeps no empty folder.
        let args = ["ls-files", "-z", "--others", "--directory", "--exclude-standard"];
        let untracked = with_index_of(&git, &self.scratch, tree)?.feed(&args, &[])?;
        for folder in records(&untracked).filter(|path| path.ends_with(b"/")) {
            let (name, place) = (key(folder), self.top.join(as_path(folder)));
            let holds_ignored = self.current.ignores(&name)
                || self
                    .current
                    .ignored
                    .range(name.clone()..)
                    .next()
                    .is_some_and(|(path, _)| path.starts_with(&name));
            if !holds_ignored
                && !self.excluded.iter().any(|own| own.starts_with(&place) || place.starts_with(own))
            {
                gap.extra.insert(folder.to_vec());
            }
        }
        Ok(gap)
    }
}

/// The kernel takes this kind of device file for a deletion.
fn hide(layer: &Path, path: &Path) -> io::Result<()> {
    let is_covered =
        |part: &Path| layer.join(part).symlink_metadata().is_ok_and(|file| part == path || !file.is_dir());
    if path.ancestors().any(is_covered) {
        return Ok(());
    }
    let place = layer.join(path);
    fs::create_dir_all(place.parent().unwrap_or(layer))?;
    Ok(mknod(&place, SFlag::S_IFCHR, Mode::empty(), 0)?)
}

/// A folder that was removed and made again, so that nothing of the old one shows.
fn is_opaque(folder: &Path) -> bool {
    rustix::fs::lgetxattr(folder, "user.overlay.opaque", &mut [0_u8; 1]).is_ok()
}
