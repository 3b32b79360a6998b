//! A cycle's own branch and checkout. Git's bookkeeping of these is not safe beside itself, so callers take turns.

use std::{fs, path::Path};

use spine_core::{
    Context, Error, Result, changes::Changes, kinds::WorkspaceChanged, spec::Worktree, text::one_line,
};

use crate::{
    diff::{commits_in, entries},
    git::{Git, records},
    paths::{has_entries, key, shown},
    repository::Repository,
    worktree_setup,
};

/// Settings whose names are not known beforehand, and may hold any character.
const CONFIG_VARIABLES: [[&str; 2]; 3] = [
    ["GIT_CONFIG_KEY_0", "GIT_CONFIG_VALUE_0"],
    ["GIT_CONFIG_KEY_1", "GIT_CONFIG_VALUE_1"],
    ["GIT_CONFIG_KEY_2", "GIT_CONFIG_VALUE_2"],
];

/// The commit that `revision` names in the checkout at `folder`, if it names one.
pub fn commit_of(folder: &Path, revision: &str) -> Result<Option<String>> {
    let commit = format!("{revision}^{{commit}}");
    Git::in_folder(folder).answer(&["rev-parse", "-q", "--verify", "--end-of-options", &commit])
}

/// The same, for a revision that must exist.
pub fn required_commit(folder: &Path, revision: &str) -> Result<String> {
    commit_of(folder, revision)?.ok_or_else(|| {
        Error::new(format!("`{}` names no commit in {}", one_line(revision, 80), folder.display()))
            .hint("Give --from a branch, a tag, a commit or a cycle's id.")
    })
}

pub fn has_branch(repository: &Path, branch: &str) -> Result<bool> {
    Git::in_folder(repository).succeeds(&["show-ref", "-q", "--verify", &format!("refs/heads/{branch}")])
}

/// Whether the checkout at `folder` has `commit` in its history.
pub fn is_merged(folder: &Path, commit: &str) -> Result<bool> {
    Git::in_folder(folder).succeeds(&["merge-base", "--is-ancestor", "--end-of-options", commit, "HEAD"])
}

/// What lies between two commits.
pub fn changes_between(repository: &Path, base: &str, commit: &str) -> Result<WorkspaceChanged> {
    let git = Git::in_folder(repository);
    let [base, commit] = [base, commit].map(|revision| required_commit(repository, revision));
    let (base, commit) = (base?, commit?);
    let files = entries(&git, &base, &commit)?
        .into_iter()
        .map(|(path, entry)| entry.described(shown(&path)))
        .collect();
    let changes =
        Changes { files, commits: commits_in(&git, &[&format!("{base}..{commit}")])?, ..Changes::default() };
    Ok(WorkspaceChanged::new(
        changes,
        &git.patch(&["diff-tree", "-r", "-p", "--no-renames", &base, &commit])?,
    ))
}

/// Registers the worktree, with no files yet. A branch that exists is taken only if it `is_own`. With no branch, its
/// head is detached.
pub fn register(worktree: &Worktree, is_own: bool) -> Result<()> {
    let (git, path) = (Git::in_folder(&worktree.repository), worktree.path.to_string_lossy());
    let mut args = vec!["worktree", "add", "-q", "--force", "--no-checkout"];
    if worktree.branch.is_empty() {
        args.extend(["--detach", &path, &worktree.base]);
    } else if is_own && has_branch(&worktree.repository, &worktree.branch)? {
        args.extend([&*path, &worktree.branch]);
    } else {
        args.extend(["-b", &worktree.branch, &path, &worktree.base]);
    }
    git.text(&args).map(drop)
}

/// Fills a worktree that was just registered. Returns the submodules that it could not fill.
pub fn check_out(worktree: &Worktree, cwd: &Path) -> Result<Vec<String>> {
    Git::in_folder(&worktree.path).text(&["reset", "-q", "--hard", "--no-recurse-submodules"])?;
    fs::create_dir_all(cwd).context(format_args!("cannot create {}", cwd.display()))?;
    check_out_submodules(&worktree.path, &worktree.repository)
}

/// Each is cloned from the user's own checkout of it, so no network and no credentials are needed.
fn check_out_submodules(folder: &Path, original: &Path) -> Result<Vec<String>> {
    if !folder.join(".gitmodules").exists() {
        return Ok(Vec::new());
    }
    let (git, mut missing) =
        (Git::in_folder(folder).config(&["protocol.allow=never", "protocol.file.allow=always"]), Vec::new());
    let listed = git.attempt(
        &["config", "-z", "--file=.gitmodules", "--get-regexp", r"^submodule\..*\.path$"],
        &[],
        u64::MAX,
    )?;
    for record in records(&listed.stdout).map(String::from_utf8_lossy) {
        let Some((section, path)) = record.split_once(".path\n") else { continue };
        let (source, target) = (original.join(path), folder.join(path));
        let mut git = git.clone().env("GIT_CONFIG_COUNT", "3");
        let settings =
            [("url", source.as_os_str()), ("active", "true".as_ref()), ("update", "checkout".as_ref())];
        for (names, (key, value)) in CONFIG_VARIABLES.iter().zip(settings) {
            git = git.env(names[0], format!("{section}.{key}")).env(names[1], value);
        }
        if source.join(".git").exists()
            && git.succeeds(&["submodule", "--quiet", "update", "--", path])?
            && target.join(".git").exists()
        {
            missing.extend(
                check_out_submodules(&target, &source)?.into_iter().map(|inner| format!("{path}/{inner}")),
            );
        } else if target.is_dir() {
            missing.push(path.to_owned());
        }
    }
    Ok(missing)
}

/// Moves the cycle's branch on to its checkout's head, if the agent has switched to a branch of its own from it.
pub fn follow_head(checkout: &Repository, branch: &str) -> Result<()> {
    let (git, name) = (checkout.git(), format!("refs/heads/{branch}"));
    if checkout.branch()? != branch && git.succeeds(&["merge-base", "--is-ancestor", &name, "HEAD"])? {
        git.text(&["update-ref", &name, "HEAD"])?;
    }
    Ok(())
}

/// What would be lost with it. `None` if everything in it is merged.
pub fn unmerged_work(worktree: &Worktree) -> Result<Option<&'static str>> {
    let checkout = Repository::required(&worktree.path, "a worktree")?;
    if has_uncommitted_work(&checkout)? {
        return Ok(Some("it has uncommitted changes"));
    }
    // Where it began is not its work, whichever branch that is on.
    for tip in checkout.head.iter().chain([&worktree.branch]) {
        let is_unmoved = commit_of(&worktree.repository, tip)?
            .is_some_and(|tip| tip == worktree.base && has_other_branch(worktree, &tip));
        if !is_unmoved && !is_merged(&worktree.repository, tip)? {
            return Ok(Some("its branch is not merged"));
        }
    }
    Ok(None)
}

fn has_other_branch(worktree: &Worktree, commit: &str) -> bool {
    let listed =
        Git::in_folder(&worktree.repository).text(&["for-each-ref", "--count=2", "--contains", commit]);
    listed.is_ok_and(|listed| listed.lines().count() == 2)
}

pub(crate) fn has_uncommitted_work(checkout: &Repository) -> Result<bool> {
    let args =
        ["status", "--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=dirty"];
    let (listed, environment) = (checkout.git().feed(&args, &[])?, worktree_setup::environment(checkout));
    let is_work = |record: &[u8]| {
        record.strip_prefix(b"?? ").is_none_or(|path| environment.binary_search(&key(path)).is_err())
    };
    if records(&listed).any(is_work) {
        return Ok(true);
    }
    for folder in checkout.submodules()?.iter().map(|path| checkout.top.join(path)) {
        let inner = Repository::around(&folder).ok().flatten().filter(|inner| inner.top == folder);
        let has_work = match inner {
            // Its commits are only in the worktree's own copy of it.
            Some(inner) => {
                has_uncommitted_work(&inner)?
                    || inner.git().text(&[
                        "rev-list",
                        "--walk-reflogs",
                        "--all",
                        "--grep-reflog=^commit",
                        "--count",
                    ])? != "0"
            }
            None => has_entries(&folder),
        };
        if has_work {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Removes it and its branch, whatever they hold. Ask [`unmerged_work`] first.
pub fn remove(worktree: &Worktree) -> Result<()> {
    unregister(worktree)?;
    if worktree.branch.is_empty() {
        return Ok(());
    }
    Git::in_folder(&worktree.repository).text(&["branch", "-q", "-D", &worktree.branch]).map(drop)
}

/// Removes its folder, and leaves its branch.
pub fn unregister(worktree: &Worktree) -> Result<()> {
    // Git refuses any worktree that has submodules, unless it is forced.
    Git::in_folder(&worktree.repository)
        .text(&["worktree", "remove", "--force", &worktree.path.to_string_lossy()])
        .map(drop)
}
