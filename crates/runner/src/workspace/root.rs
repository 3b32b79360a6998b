//! One folder whose changes are followed, through an index and object store of Spine's own.

use std::{
    ffi::OsStr,
    fs::{self, File},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use spine_core::{Context, Error, Result};

use super::{
    git::{Git, records, terminated},
    state::State,
};

/// The scratch store is thrown away, so it is written for speed.
const SCRATCH_CONFIG: &[&str] = &[
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.fsync=none",
    "core.looseCompression=1",
    "index.skipHash=true",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repository {
    pub top: PathBuf,
    pub git_dir: PathBuf,
    index: PathBuf,
    objects: PathBuf,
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
    pub fn git(&self) -> Git {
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

#[derive(Debug, Serialize, Deserialize)]
pub struct Root {
    pub top: PathBuf,
    /// What a receipt puts before its paths.
    pub prefix: String,
    pub repository: Option<Repository>,
    pub scratch: PathBuf,
    /// Spine's own folders, which are nobody's work.
    pub excluded: Vec<PathBuf>,
    pub before: State,
    /// The tree at the very start. `before` also takes in what the checks write.
    pub first_tree: String,
    /// As of the last look.
    #[serde(skip)]
    pub latest: State,
}

impl Root {
    pub fn snapshot(
        top: PathBuf,
        prefix: String,
        repository: Option<Repository>,
        scratch: PathBuf,
        own: &[PathBuf],
    ) -> Result<Self> {
        let excluded = own.iter().filter(|folder| folder.starts_with(&top)).cloned().collect();
        let (before, latest, first_tree) = Default::default();
        let mut root = Self { top, prefix, repository, scratch, excluded, before, first_tree, latest };
        root.prepare().context(format_args!("cannot write a snapshot to {}", root.scratch.display()))?;
        root.watch_every_file()?;
        root.before = State::first(&root)?;
        root.first_tree = root.before.tree.clone();
        root.latest = root.before.clone();
        Ok(root)
    }

    fn prepare(&self) -> std::io::Result<()> {
        fs::create_dir_all(self.scratch.join("objects/info"))?;
        let Some(repository) = &self.repository else {
            // The least that git takes for a repository.
            fs::create_dir(self.scratch.join("refs"))?;
            return fs::write(self.scratch.join("HEAD"), "ref: refs/heads/snapshot\n");
        };
        fs::write(self.scratch.join("objects/info/alternates"), repository.objects.as_os_str().as_bytes())?;
        if let Ok(mut index) = File::open(&repository.index) {
            let mut copy = File::create(self.scratch.join("index"))?;
            std::io::copy(&mut index, &mut copy)?;
            // Git trusts a file's recorded size and time only if the index is newer than the file.
            copy.set_modified(index.metadata()?.modified()?)?;
        }
        Ok(())
    }

    /// Git does not look at a file that is marked assume-unchanged or skip-worktree.
    fn watch_every_file(&self) -> Result<()> {
        let (git, present) =
            (self.git(), |path: &&[u8]| self.top.join(OsStr::from_bytes(path)).symlink_metadata().is_ok());
        let listed = git.feed(&["ls-files", "-v", "-z"], &[])?;
        let marked = records(&listed).filter(|record| matches!(record[0], b'h' | b's' | b'S'));
        let paths = terminated(marked.filter_map(|record| record.get(2..)).filter(present));
        let flags = ["--no-assume-unchanged", "--no-skip-worktree"].into_iter().filter(|_| !paths.is_empty());
        flags
            .into_iter()
            .try_for_each(|flag| git.feed(&["update-index", flag, "-z", "--stdin"], &paths).map(drop))
    }

    /// Git that reads the user's repository and writes only to the scratch folder.
    pub fn git(&self) -> Git {
        let git_dir = self.repository.as_ref().map_or(&self.scratch, |repository| &repository.git_dir);
        let git = Git::in_folder(&self.top).env("GIT_DIR", git_dir).env("GIT_WORK_TREE", &self.top);
        git.env("GIT_INDEX_FILE", self.scratch.join("index"))
            .env("GIT_OBJECT_DIRECTORY", self.scratch.join("objects"))
            .config(SCRATCH_CONFIG)
    }
}
