//! Shows checks another tree, at the folder's own path and with its ignored files, while the folder
//! itself is only read. So editable installs and build caches work, and a kill leaves nothing to undo.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Command,
};

use nix::sys::stat::{Mode, SFlag, mknod};
use spine_core::{Context, Error, Result, text::last_line};
use spine_process::sandbox::Overlay;
use walkdir::WalkDir;

use crate::{
    changes::Rewrite,
    commit::PlannedCommit,
    diff::{Blob, entries, with_index_of, with_shared_index_of},
    git::{records, terminated},
    paths::{as_path, bytes_of, key},
    root::Root,
    snapshot::Workspace,
};

/// What a check is to see in place of the folder's files.
#[derive(Clone, Copy, Default)]
pub struct View<'a> {
    pub tree: &'a str,
    /// It is to see only what a clone would have, beside ignored files.
    pub is_commit: bool,
    /// Ignored paths that it is not to see.
    pub without: &'a [String],
    /// A folder whose files are laid over the tree.
    pub with: Option<&'a Path>,
}

impl PlannedCommit {
    pub fn view(&self) -> View<'_> {
        View { tree: &self.tree, is_commit: true, ..View::default() }
    }
}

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
        for (root, tree) in self.trees_of(&planned.view())? {
            let Gap { changed, extra } = root.gap(&tree, true)?;
            let mut paths: BTreeSet<&Vec<u8>> = changed.iter().chain(&extra).collect();
            // A folder is named only if it is empty.
            paths.retain(|path| {
                !path.ends_with(b"/") || extra.iter().all(|other| other == *path || !other.starts_with(path))
            });
            names.extend(paths.into_iter().map(|path| root.shown(path)));
        }
        Ok(names)
    }

    /// A layer that makes the folder, as last looked at, into the view. One that `is_copy` needs no overlay file system.
    pub fn overlay(&self, view: &View<'_>, is_copy: bool) -> Result<Overlay> {
        let own = self.own_root()?;
        let scratch = tempfile::Builder::new()
            .prefix("overlay-")
            .tempdir_in(&own.scratch)
            .context("cannot make a layer")?
            .keep();
        let overlay = Overlay {
            folder: own.top.clone(),
            layer: scratch.join("layer"),
            work: (!is_copy).then(|| scratch.join("work")),
        };
        overlay
            .work
            .iter()
            .chain([&overlay.layer])
            .try_for_each(fs::create_dir)
            .context("cannot make a layer")?;
        if is_copy {
            let copied = Command::new("cp")
                .args(["-a", "--reflink=auto"])
                .arg(own.top.join("."))
                .arg(&overlay.layer)
                .output();
            let copied = copied.context("cannot run cp")?;
            if !copied.status.success() {
                return Err(Error::new(last_line(&String::from_utf8_lossy(&copied.stderr))));
            }
        }
        self.write_view(view, &overlay.layer, is_copy).map(|()| overlay)
    }

    /// Makes the folder itself into the view. It must hold nobody's work.
    pub fn replace_files(&mut self, view: &View<'_>) -> Result<()> {
        self.rewritten()?;
        self.write_view(view, &self.own_root()?.top, true)
    }

    /// `target` has all the folder's files if it `is_whole`, and otherwise none.
    fn write_view(&self, view: &View<'_>, target: &Path, is_whole: bool) -> Result<()> {
        let (top, mut unwanted) = (&self.own_root()?.top, Vec::new());
        let take_out = |paths: Vec<PathBuf>| {
            let each = |path: &PathBuf| if is_whole { remove(target, path) } else { hide(target, path) };
            paths.iter().try_for_each(each).context("cannot hide a file from the checks")
        };
        unwanted.extend(view.without.iter().map(|path| PathBuf::from(path.trim_end_matches('/'))));
        for (root, tree) in self.trees_of(view)? {
            let (inside, Gap { changed, extra }) =
                (root.top.strip_prefix(top).unwrap_or(Path::new("")), root.gap(&tree, view.is_commit)?);
            unwanted.extend(
                extra.iter().map(|path| inside.join(as_path(path.strip_suffix(b"/").unwrap_or(path)))),
            );
            // Python trusts a compiled file whose source has the same size and the same second.
            let sources = changed.iter().filter(|path| path.ends_with(b".py"));
            let compiled = sources.map(|path| inside.join(as_path(path)).with_file_name("__pycache__"));
            unwanted.extend(compiled.filter(|folder| top.join(folder).exists()));
            if is_whole {
                take_out(std::mem::take(&mut unwanted))?;
            }
            let args = [
                "checkout-index",
                "-f",
                "-z",
                "--stdin",
                &format!("--prefix={}/", target.join(inside).display()),
            ];
            if !changed.is_empty() {
                with_shared_index_of(&root.git(), &root.scratch, &tree)?.feed(&args, &terminated(changed))?;
            }
        }
        if let Some(folder) = view.with {
            copy_over(folder, target).context(format_args!("cannot copy {}", folder.display()))?;
        }
        take_out(unwanted)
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
        if overlay.work.is_none() {
            // In a copy, a file that was deleted leaves no mark.
            let gone = files.iter().filter(|file| overlay.layer.join(file).symlink_metadata().is_err());
            covered.extend(gone.map(|file| (file.as_os_str().as_bytes(), false)));
        }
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

    /// The cycle's folder, and for a commit each submodule in it, with the tree that the view gives it.
    fn trees_of(&self, view: &View<'_>) -> Result<Vec<(&Root, String)>> {
        let mut trees = vec![(self.own_root()?, view.tree.to_owned())];
        for root in self.roots[1..].iter().filter(|root| view.is_commit && !root.prefix.starts_with('/')) {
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
    fn gap(&self, tree: &str, is_commit: bool) -> Result<Gap> {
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
        if !is_commit {
            return Ok(gap);
        }
        gap.extra.extend(self.current.unread.keys().map(|path| bytes_of(path)));
        // Git keeps no empty folder.
        let args = ["ls-files", "-z", "--others", "--directory", "--exclude-standard"];
        let untracked = with_shared_index_of(&git, &self.scratch, tree)?.feed(&args, &[])?;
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

/// It follows no link, since the agent may have made one.
fn remove(top: &Path, path: &Path) -> io::Result<()> {
    let place = top.join(path);
    match place.symlink_metadata() {
        _ if path.ancestors().skip(1).any(|above| top.join(above).is_symlink()) => Ok(()),
        Ok(file) if file.is_dir() => fs::remove_dir_all(place),
        Ok(_) => fs::remove_file(place),
        Err(_) => Ok(()),
    }
}

/// Whatever is in the way goes, so that nothing is written through a link.
fn copy_over(source: &Path, top: &Path) -> io::Result<()> {
    for entry in WalkDir::new(source)
        .follow_links(true)
        .min_depth(1)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != ".git")
    {
        let entry = entry?;
        let path = entry.path().strip_prefix(source).unwrap_or(entry.path());
        let (place, is_folder) = (top.join(path), entry.file_type().is_dir());
        if is_folder && place.symlink_metadata().is_ok_and(|file| file.is_dir()) {
            continue;
        }
        remove(top, path)?;
        if is_folder {
            fs::create_dir(place)?;
        } else if entry.file_type().is_file() {
            fs::copy(entry.path(), place)?;
        }
    }
    Ok(())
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
