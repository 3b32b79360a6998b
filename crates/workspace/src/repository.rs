//! The user's repository, as git finds it.

use std::{
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use rustix::fs::{Access, access};
use serde::{Deserialize, Serialize};
use spine_core::{Error, Result};

use crate::{
    git::{Git, records},
    paths::as_path,
};

const LOCK_TIME: Duration = Duration::from_secs(3);
/// The file that git keeps for each.
const UNDER_WAY: &[(&str, &str)] = &[
    ("MERGE_HEAD", "a merge"),
    ("CHERRY_PICK_HEAD", "a cherry-pick"),
    ("REVERT_HEAD", "a revert"),
    ("rebase-merge", "a rebase"),
    ("rebase-apply", "a rebase"),
    ("BISECT_LOG", "a bisect"),
];

/// The folder whose changes a cycle in `cwd` answers for.
pub fn root_of(cwd: &Path) -> Result<PathBuf> {
    Ok(Repository::around(cwd)?.map_or_else(|| cwd.to_owned(), |repository| repository.top))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repository {
    pub top: PathBuf,
    pub git_dir: PathBuf,
    pub(crate) index: PathBuf,
    pub(crate) objects: PathBuf,
    /// `None` before the first commit.
    pub head: Option<String>,
}

impl Repository {
    /// The repository whose files include `folder`. A folder that its repository ignores has none.
    pub fn around(folder: &Path) -> Result<Option<Self>> {
        let git = Git::in_folder(folder);
        let query = "rev-parse --path-format=absolute --show-toplevel --git-dir --git-path index --git-path objects -q --verify HEAD";
        let output = git.attempt(&query.split(' ').collect::<Vec<_>>(), &[], u64::MAX)?;
        let output = String::from_utf8_lossy(&output.stdout);
        let [top, git_dir, index, objects, ref head @ ..] = output.lines().collect::<Vec<_>>()[..] else {
            return Ok(None);
        };
        if Path::new(top) != folder && git.succeeds(&["check-ignore", "-q", "."])? {
            return Ok(None);
        }
        let head = head.first().map(|head| (*head).to_owned());
        Ok(Some(Self {
            top: top.into(),
            git_dir: git_dir.into(),
            index: index.into(),
            objects: objects.into(),
            head,
        }))
    }

    /// For an `option` that cannot work without one.
    pub fn required(folder: &Path, option: &str) -> Result<Self> {
        Self::around(folder)?.ok_or_else(|| {
            let said = Git::in_folder(folder)
                .attempt(&["rev-parse", "--git-dir"], &[], 0)
                .map(|output| output.stderr)
                .unwrap_or_default();
            let error = Error::new(format!(
                "{option} needs a git repository, and git tracks no files in {}",
                folder.display()
            ));
            match said.lines().next().filter(|line| !line.contains("not a git repository")) {
                Some(line) => error.hint(line),
                None => error.hint(format!(
                    "Run `git init` there, or leave {option} out: changes are listed either way."
                )),
            }
        })
    }

    /// The repository as it was found, whatever has since been put in its folder.
    pub(crate) fn git(&self) -> Git {
        Git::in_folder(&self.top).env("GIT_DIR", &self.git_dir).env("GIT_WORK_TREE", &self.top)
    }

    pub fn current_head(&self) -> Result<Option<String>> {
        self.git().answer(&["rev-parse", "-q", "--verify", "HEAD"])
    }

    /// The branch that is checked out, or `HEAD` if none is.
    pub fn branch(&self) -> Result<String> {
        let name = self.git().answer(&["symbolic-ref", "-q", "HEAD"])?;
        Ok(name.as_deref().map_or("HEAD", |name| name.trim_start_matches("refs/heads/")).to_owned())
    }

    pub fn branches(&self) -> Result<Vec<String>> {
        let listed = self.git().text(&["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"])?;
        Ok(listed.lines().map(str::to_owned).collect())
    }

    /// Refuses a repository that is in the middle of something. Another git's lock is given a moment to go.
    pub fn check_can_commit(&self) -> Result<()> {
        for (file, what) in UNDER_WAY {
            if self.git_dir.join(file).exists() {
                return Err(Error::new(format!("{what} is under way in {}", self.top.display()))
                    .hint("Finish it or give it up first."));
            }
        }
        let (lock, started) = (self.index.with_extension("lock"), Instant::now());
        while lock.exists() {
            if started.elapsed() > LOCK_TIME {
                return Err(Error::new(format!("git's index is locked by {}", lock.display()))
                    .hint("If no git command is running there, remove that file."));
            }
            thread::sleep(Duration::from_millis(20));
        }
        if !self.git().text(&["ls-files", "--unmerged"])?.is_empty() {
            return Err(Error::new(format!("there are unresolved conflicts in {}", self.top.display()))
                .hint("Resolve them first."));
        }
        Ok(())
    }

    /// The hooks that `git commit` would let refuse a commit.
    pub fn commit_hooks(&self) -> Result<Vec<&'static str>> {
        let folder =
            self.git().with_hooks().text(&["rev-parse", "--path-format=absolute", "--git-path", "hooks"])?;
        let runs = |name: &&str| access(Path::new(&folder).join(name), Access::EXEC_OK).is_ok();
        Ok(["pre-commit", "commit-msg"].into_iter().filter(runs).collect())
    }

    /// Relative to `top`, whether or not they are checked out.
    pub fn submodules(&self) -> Result<Vec<PathBuf>> {
        if !self.top.join(".gitmodules").exists() {
            return Ok(Vec::new());
        }
        let listed = self.git().feed(&["ls-files", "--stage", "-z"], &[])?;
        let links = records(&listed).filter(|record| record.starts_with(b"160000 "));
        Ok(links
            .filter_map(|record| Some(as_path(record.splitn(2, |byte| *byte == b'\t').nth(1)?).to_owned()))
            .collect())
    }

    /// Tracked files, and untracked ones that are not ignored, relative to `top`.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let listed =
            self.git().feed(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"], &[])?;
        Ok(records(&listed).map(|path| as_path(path).to_owned()).collect())
    }

    /// Whether the index or any commit has a file in this folder.
    pub fn tracks(&self, folder: &Path) -> Result<bool> {
        let (git, folder) = (self.git().env("GIT_LITERAL_PATHSPECS", "1"), folder.to_string_lossy());
        Ok(!git.text(&["ls-files", "--", &folder])?.is_empty()
            || !git.text(&["rev-list", "--all", "-1", "--", &folder])?.is_empty())
    }

    pub fn ignores(&self, path: &Path) -> Result<bool> {
        self.git().succeeds(&["check-ignore", "-q", "--", &path.to_string_lossy()])
    }
}
