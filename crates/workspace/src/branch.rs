//! Moves a branch that the user may have checked out, without touching their own edits.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use spine_core::{
    Error, Result,
    text::{one_line, some_of},
};

use crate::{
    diff::entries,
    git::{Git, records},
    paths::{as_path, shown},
    repository::Repository,
};

/// The folder in which `branch` is checked out, if there is one.
pub fn checkout_of(repository: &Path, branch: &str) -> Result<Option<PathBuf>> {
    let listed = Git::in_folder(repository).feed(&["worktree", "list", "--porcelain", "-z"], &[])?;
    let (wanted, mut folder) = (format!("branch refs/heads/{branch}"), None);
    for record in records(&listed) {
        if let Some(path) = record.strip_prefix(b"worktree ") {
            folder = Some(as_path(path).to_owned());
        } else if record == wanted.as_bytes() {
            return Ok(folder.filter(|folder| folder.exists()));
        }
    }
    Ok(None)
}

/// Refuses a branch that is being rebased. It then looks as if it were not checked out, and the rebase would move it back.
pub fn check_not_rebasing(repository: &Path, branch: &str) -> Result<()> {
    let common = PathBuf::from(Git::in_folder(repository).text(&[
        "rev-parse",
        "--path-format=absolute",
        "--git-common-dir",
    ])?);
    let linked =
        fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten().map(|entry| entry.path());
    for folder in linked.chain([common.clone()]) {
        for file in ["rebase-merge/head-name", "rebase-apply/head-name"] {
            if fs::read_to_string(folder.join(file))
                .is_ok_and(|name| name.trim() == format!("refs/heads/{branch}"))
            {
                return Err(
                    Error::new(format!("{branch} is being rebased")).hint("Finish that or give it up first.")
                );
            }
        }
    }
    Ok(())
}

/// False if the branch is no longer at `from`.
pub fn move_branch(repository: &Path, branch: &str, from: &str, to: &str) -> Result<bool> {
    let (git, name) = (Git::in_folder(repository), format!("refs/heads/{branch}"));
    match git.text(&["update-ref", "-m", "spine: merge", &name, to, from]) {
        Ok(_) => Ok(true),
        Err(error) if git.answer(&["rev-parse", "-q", "--verify", &name])?.as_deref() == Some(from) => {
            Err(error)
        }
        Err(_) => Ok(false),
    }
}

/// Says what of the user's would be overwritten if the checkout went from one commit to the other.
pub fn check_can_follow(folder: &Path, from: &str, to: &str) -> Result<()> {
    let checkout = Repository::required(folder, "merging")?;
    checkout.check_can_commit()?;
    // Git overwrites ignored files without a word, and they may be the only copy.
    let changed = entries(&checkout.git(), from, to)?;
    let tracked = BTreeSet::from_iter(
        changed
            .iter()
            .filter(|(_, entry)| entry.before.is_some())
            .map(|(path, _)| folder.join(as_path(path))),
    );
    let mut in_the_way = BTreeSet::new();
    for (path, _) in changed.iter().filter(|(_, entry)| entry.before.is_none()) {
        let added = folder.join(as_path(path));
        let below = walkdir::WalkDir::new(&added)
            .follow_root_links(false)
            .into_iter()
            .flatten()
            .map(walkdir::DirEntry::into_path);
        let above = added.ancestors().take_while(|above| *above != folder).map(Path::to_owned);
        let files =
            below.chain(above).filter(|path| path.symlink_metadata().is_ok_and(|found| !found.is_dir()));
        in_the_way.extend(files.filter(|file| !tracked.contains(file)));
    }
    if in_the_way.is_empty() {
        return read_tree(&checkout, &["--dry-run", from, to]).map_err(|refusal| refusal.error);
    }
    let names = Vec::from_iter(
        in_the_way.iter().map(|path| path.strip_prefix(folder).unwrap_or(path).display().to_string()),
    );
    Err(Error::new(format!("it would overwrite your own {} in {}", some_of(&names), folder.display()))
        .hint("Move that away first."))
}

pub struct NotFollowed {
    pub error: Error,
    /// Git looks for what is in the way before it writes. A filter or a full disk can stop it halfway.
    pub wrote_files: bool,
}

impl From<Error> for NotFollowed {
    fn from(error: Error) -> Self {
        Self { error, wrote_files: false }
    }
}

/// The files that differ between `from` and `to`, and that `later` has as they were in `from`.
pub fn undone(repository: &Path, from: &str, to: &str, later: &str) -> Result<Vec<String>> {
    let git = Git::in_folder(repository);
    let kept = BTreeSet::from_iter(entries(&git, from, later)?.into_keys());
    let changed = entries(&git, from, to)?.into_keys();
    Ok(changed.filter(|path| !kept.contains(path)).map(|path| shown(&path)).collect())
}

/// Brings the checkout's files and index from one commit to the other. Doing it again changes nothing.
pub fn follow(folder: &Path, from: &str, to: &str) -> Result<(), NotFollowed> {
    read_tree(&Repository::required(folder, "merging")?, &[from, to])
}

fn read_tree(checkout: &Repository, args: &[&str]) -> Result<(), NotFollowed> {
    let git = checkout.git();
    // A file that was only touched is no edit.
    git.attempt(&["update-index", "-q", "--refresh"], &[], u64::MAX)?;
    let output =
        git.attempt(&[&["read-tree", "-m", "-u", "--no-recurse-submodules"], args].concat(), &[], u64::MAX)?;
    if output.success {
        return Ok(());
    }
    let folder = checkout.top.display();
    let error = match output.stderr.strip_prefix("error: Entry '").and_then(|rest| rest.rsplit_once("' ")) {
        Some((path, _)) => Error::new(format!(
            "it would overwrite your uncommitted edits to `{}` in {folder}",
            one_line(path, 200)
        ))
        .hint("Commit or stash them first."),
        None => Error::new(format!("git cannot update {folder}: {}", one_line(&output.stderr, 300))),
    };
    let refusals = [
        "error: Entry '",
        "error: Untracked working tree file",
        "error: Updating '",
        "fatal: Unable to create '",
    ];
    Err(NotFollowed { error, wrote_files: !refusals.iter().any(|start| output.stderr.starts_with(start)) })
}
