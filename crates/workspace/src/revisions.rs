//! Finds the commits that `spine verify` compares.

use std::{fs, path::Path};

use spine_core::{Context, Error, Result, text::one_line};

use crate::{git::records, paths::as_path, repository::Repository, worktree::commit_of};

const DEFAULT_BRANCHES: &[&str] = &["origin/HEAD", "origin/main", "origin/master", "main", "master"];
const FETCH_MORE: &str =
    "In a shallow clone, fetch the history first: `git fetch --unshallow`, or `fetch-depth: 0` in CI.";

pub fn required(repository: &Repository, revision: &str) -> Result<String> {
    commit_of(&repository.top, revision)?.ok_or_else(|| {
        Error::new(format!("`{}` names no commit in {}", one_line(revision, 80), repository.top.display()))
            .hint(format!("Give a branch, a tag or a commit. {FETCH_MORE}"))
    })
}

/// Where `commit` left `base`, or else the default branch. For a commit of that branch itself, it is its parent.
pub fn base_of(repository: &Repository, commit: &str, base: Option<&str>) -> Result<String> {
    let mut tips = Vec::from_iter(base.map(|base| required(repository, base)).transpose()?);
    for branch in DEFAULT_BRANCHES.iter().filter(|_| base.is_none()) {
        tips.extend(commit_of(&repository.top, branch)?);
    }
    let no_base = |what: &str| {
        Error::new(format!("{what}, so there is nothing to compare with"))
            .hint(format!("Give --base REV. {FETCH_MORE}"))
    };
    if tips.is_empty() {
        return Err(no_base("there is no branch named main or master"));
    }
    let fork = |tips: &[String]| {
        let args = ["merge-base", commit].into_iter().chain(tips.iter().map(String::as_str));
        repository.git().answer(&Vec::from_iter(args))
    };
    // The nearest of them all, unless the commit is on one: then those that lack it yet, such as the remote's.
    let mut found =
        fork(&tips)?.ok_or_else(|| no_base("the commit has no history in common with its base"))?;
    if found == commit && base.is_none() {
        found = fork(&tips[..1])?.unwrap_or(found);
        if found == commit {
            found = commit_of(&repository.top, &format!("{commit}^"))?
                .ok_or_else(|| no_base("the commit has no parent"))?;
        }
    }
    Ok(found)
}

pub fn has_uncommitted_edits(repository: &Repository) -> Result<bool> {
    Ok(!repository.git().text(&["status", "--porcelain", "--untracked-files=no"])?.is_empty())
}

/// Writes the files that lie directly in `folder` of a commit to `target`. Only those that are `wanted` get their text.
pub fn export_folder(
    repository: &Repository,
    commit: &str,
    folder: &Path,
    target: &Path,
    wanted: impl Fn(&str) -> bool,
) -> Result<()> {
    let (git, tree) = (repository.git(), format!("{commit}:{}", folder.display()));
    let listed = git.attempt(&["ls-tree", "-z", "--name-only", &tree], &[], u64::MAX)?;
    fs::create_dir_all(target).context("cannot make a scratch folder")?;
    for name in records(&listed.stdout).filter_map(|name| as_path(name).file_name()?.to_str()) {
        let blob = format!("{commit}:{}", folder.join(name).display());
        let text = if wanted(name) {
            git.attempt(&["cat-file", "blob", &blob], &[], 1 << 20)?.stdout
        } else {
            Vec::new()
        };
        fs::write(target.join(name), text).context("cannot write a scratch file")?;
    }
    Ok(())
}
