//! Merges that need no checkout. They add objects, and move no branch.

use std::path::Path;

use spine_core::{Error, Result, text::one_line};

use crate::{
    commit::with_identity,
    git::{Git, records},
    paths::shown,
};

pub struct Merge {
    /// It has conflict markers where git could not decide.
    pub tree: String,
    pub conflicts: Vec<String>,
}

pub fn merge(repository: &Path, ours: &str, theirs: &str) -> Result<Merge> {
    let args = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, theirs];
    let output = Git::in_folder(repository).attempt(&args, &[], u64::MAX)?;
    let mut records = records(&output.stdout).map(shown);
    let tree = records.next().ok_or_else(|| {
        Error::new(format!(
            "git could not merge {ours:.7} and {theirs:.7}: {}",
            one_line(&output.stderr, 300)
        ))
        .hint("Merging needs git 2.38 or later, and a history that both commits share.")
    })?;
    let mut conflicts = Vec::from_iter(records);
    if !output.success && conflicts.is_empty() {
        conflicts.push("a folder that was moved".to_owned());
    }
    Ok(Merge { tree, conflicts })
}

/// Applies only what lies between `base` and `ours` to `theirs`, whatever history they share.
pub fn replay(repository: &Path, base: &str, ours: &str, theirs: &str) -> Result<Merge> {
    // `merge-tree --merge-base` would need git 2.40.
    merge(repository, ours, &commit_tree(repository, &tree_of(repository, theirs)?, &[base], "Stand-in")?)
}

/// A commit on no branch.
pub fn commit_tree(repository: &Path, tree: &str, parents: &[&str], message: &str) -> Result<String> {
    let args = Vec::from_iter(
        ["commit-tree", tree].into_iter().chain(parents.iter().flat_map(|parent| ["-p", parent])),
    );
    with_identity(&Git::in_folder(repository))?.feed_text(&args, message.as_bytes())
}

pub fn tree_of(repository: &Path, commit: &str) -> Result<String> {
    Git::in_folder(repository).text(&[
        "rev-parse",
        "--verify",
        "--end-of-options",
        &format!("{commit}^{{tree}}"),
    ])
}

/// The first commit after `since`, on the way to `head`, that has this tree.
pub fn first_with_tree(repository: &Path, tree: &str, since: &str, head: &str) -> Result<Option<String>> {
    let args =
        ["rev-list", "--first-parent", "--no-commit-header", "--format=%T %H", &format!("{since}..{head}")];
    let listed = Git::in_folder(repository).text(&args)?;
    Ok(listed.lines().rev().find_map(|line| Some(line.strip_prefix(tree)?.trim().to_owned())))
}

/// Whether a commit after `since`, up to `head`, has these words in its message.
pub fn has_message(repository: &Path, since: &str, head: &str, words: &str) -> Result<bool> {
    let args = ["rev-list", "-1", "-F", "--grep", words, &format!("{since}..{head}")];
    Ok(!Git::in_folder(repository).text(&args)?.is_empty())
}

pub fn is_ancestor(repository: &Path, commit: &str, of: &str) -> Result<bool> {
    Git::in_folder(repository).succeeds(&["merge-base", "--is-ancestor", "--end-of-options", commit, of])
}

pub fn merge_base(repository: &Path, commit: &str, other: &str) -> Result<String> {
    Git::in_folder(repository).text(&["merge-base", "--end-of-options", commit, other])
}

/// None if they share no history, and several if each has merged the other.
pub fn merge_bases(repository: &Path, commit: &str, other: &str) -> Result<Vec<String>> {
    let found =
        Git::in_folder(repository).answer(&["merge-base", "--all", "--end-of-options", commit, other])?;
    Ok(found.iter().flat_map(|lines| lines.lines()).map(str::to_owned).collect())
}

/// The files of `commit` that have one of [`merge`]'s markers, which name commits by their whole ids.
pub fn with_markers(repository: &Path, commit: &str, among: &[String]) -> Result<Vec<String>> {
    let pattern = "^(<{7,}|>{7,}) [0-9a-f]{40}";
    let output = Git::in_folder(repository).attempt(
        &["grep", "-z", "-l", "-E", "-e", pattern, commit],
        &[],
        u64::MAX,
    )?;
    let paths =
        records(&output.stdout).map(|record| shown(record.get(commit.len() + 1..).unwrap_or_default()));
    Ok(paths.filter(|path| among.contains(path)).collect())
}

/// Brings a worktree of Spine's on to `commit`, unless it has that already.
pub fn fast_forward(worktree: &Path, commit: &str) -> Result<()> {
    with_identity(&Git::in_folder(worktree))?
        .text(&["merge", "-q", "--ff-only", "--no-verify-signatures", "--no-autostash", commit])
        .map(drop)
}
