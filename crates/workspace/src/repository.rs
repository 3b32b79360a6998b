//! The user's repository, as git finds it.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use spine_core::{Error, Result};

use crate::git::{Git, records};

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
        let output = self.git().attempt(&["rev-parse", "-q", "--verify", "HEAD"], &[], u64::MAX)?;
        Ok(output.success.then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned()))
    }

    /// The checked-out submodules, relative to `top`.
    pub fn submodules(&self) -> Result<Vec<PathBuf>> {
        if !self.top.join(".gitmodules").exists() {
            return Ok(Vec::new());
        }
        let listed = self.git().feed(&["ls-files", "--stage", "-z"], &[])?;
        let links = records(&listed).filter(|record| record.starts_with(b"160000 "));
        let paths = links.filter_map(|record| {
            Some(PathBuf::from(OsStr::from_bytes(record.splitn(2, |byte| *byte == b'\t').nth(1)?)))
        });
        Ok(paths.filter(|path| self.top.join(path).join(".git").exists()).collect())
    }
}
