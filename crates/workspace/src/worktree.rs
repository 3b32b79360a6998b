//! A cycle's own branch and checkout. Git's bookkeeping of these is not safe beside itself, so callers take turns.

use std::{fs, path::Path};

use spine_core::{Context, Error, Result, spec::Worktree, text::one_line};

use crate::git::Git;

/// The commit that `revision` names in the checkout at `folder`, if it names one.
pub fn commit_of(folder: &Path, revision: &str) -> Result<Option<String>> {
    let commit = format!("{revision}^{{commit}}");
    let args = ["rev-parse", "-q", "--verify", "--end-of-options", &commit];
    let output = Git::in_folder(folder).attempt(&args, &[], u64::MAX)?;
    Ok(output.success.then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned()))
}

/// The same, for a revision that must exist.
pub fn required_commit(folder: &Path, revision: &str) -> Result<String> {
    commit_of(folder, revision)?.ok_or_else(|| {
        Error::new(format!("`{}` names no commit in {}", one_line(revision, 80), folder.display()))
            .hint("Give --from a branch, a tag, a commit or a cycle's id.")
    })
}

/// Creates the worktree with the folder `cwd` in it, or brings back one that was removed.
pub fn ensure(worktree: &Worktree, cwd: &Path) -> Result<()> {
    if !worktree.path.exists() {
        let (git, path) = (Git::in_folder(&worktree.repository), worktree.path.to_string_lossy());
        let mut args = vec!["worktree", "add", "-q", "--force"];
        if git.succeeds(&["show-ref", "-q", "--verify", &format!("refs/heads/{}", worktree.branch)])? {
            args.extend([&*path, &worktree.branch]);
        } else {
            args.extend(["-b", &worktree.branch, &path, &worktree.base]);
        }
        git.text(&args)?;
    }
    fs::create_dir_all(cwd).context(format_args!("cannot create {}", cwd.display()))
}

/// What would be lost with it. `None` if everything in it is merged.
pub fn unmerged_work(worktree: &Worktree) -> Result<Option<&'static str>> {
    let (own, main) = (Git::in_folder(&worktree.path), Git::in_folder(&worktree.repository));
    if !own.text(&["status", "--porcelain", "--untracked-files=all"])?.is_empty() {
        return Ok(Some("it has uncommitted changes"));
    }
    for tip in [own.text(&["rev-parse", "HEAD"])?, worktree.branch.clone()] {
        if !main.succeeds(&["merge-base", "--is-ancestor", &tip, "HEAD"])? {
            return Ok(Some("its branch is not merged"));
        }
    }
    Ok(None)
}

/// Removes it and its branch. Neither is forced, so git checks again that nothing is lost.
pub fn remove(worktree: &Worktree) -> Result<()> {
    let git = Git::in_folder(&worktree.repository);
    git.text(&["worktree", "remove", &worktree.path.to_string_lossy()])?;
    git.text(&["branch", "-q", "-d", &worktree.branch]).map(drop)
}
