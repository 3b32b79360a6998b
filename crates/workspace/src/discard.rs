//! Keeps a worktree's work under a ref for a while, so that the worktree can go.

use std::{path::Path, time::Duration};

use spine_core::{Context, Result, Time, spec::Worktree};

use crate::{
    git::Git,
    merge::commit_tree,
    repository::Repository,
    worktree::{commit_of, has_uncommitted_work},
};

pub const REFS: &str = "refs/spine/discarded";
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// Saves its commits and its files, but for ignored ones, as `REFS/name`. False if it has work that no commit can hold.
pub fn save(worktree: &Worktree, name: &str) -> Result<bool> {
    let checkout = Repository::required(&worktree.path, "a worktree")?;
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let git = checkout.git().env("GIT_INDEX_FILE", scratch.path().join("index"));
    let mut tree = "HEAD^{tree}".to_owned();
    if has_uncommitted_work(&checkout)? {
        git.text(&["read-tree", "HEAD"])?;
        git.text(&["add", "--all"])?;
        // A repository inside it is only named by a tree.
        if git.text(&["ls-files", "--stage"])?.lines().any(|line| line.starts_with("160000 ")) {
            return Ok(false);
        }
        tree = git.text(&["write-tree"])?;
    }
    let tip =
        commit_of(&worktree.repository, &worktree.branch)?.filter(|tip| Some(tip) != checkout.head.as_ref());
    let parents = Vec::from_iter(checkout.head.iter().chain(&tip).map(String::as_str));
    // A new commit even for no new work, since its date says when it may go.
    let commit = commit_tree(&worktree.path, &tree, &parents, "Keep a removed worktree's files")?;
    checkout.git().text(&["update-ref", &format!("{REFS}/{name}"), &commit]).map(|_| true)
}

/// Whether it holds anything that `commit` lacks.
pub fn holds_more_than(worktree: &Worktree, commit: &str) -> Result<bool> {
    let checkout = Repository::required(&worktree.path, "a worktree")?;
    Ok(checkout.head.as_deref() != Some(commit) || has_uncommitted_work(&checkout)?)
}

pub fn forget_old(repository: &Path, now: Time) -> Result<()> {
    let git = Git::in_folder(repository);
    let listed =
        git.text(&["for-each-ref", "--sort=refname", "--format=%(committerdate:unix) %(refname)", REFS])?;
    for (seconds, name) in listed.lines().filter_map(|line| line.split_once(' ')) {
        if seconds.parse().is_ok_and(|seconds| now.since(Time::from_seconds(seconds)) > KEPT_FOR) {
            git.text(&["update-ref", "-d", name])?;
        }
    }
    Ok(())
}
