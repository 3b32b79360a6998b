//! One folder whose changes are followed, through an index and object store of Spine's own.

use std::{
    fs::{self, File},
    mem,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use spine_core::{Context, Result, changes::Commit};

use crate::{
    git::{Answers, Git, records, terminated},
    paths::{as_path, bytes_of, shown},
    repository::Repository,
    state::{Folder, State, stamp_at},
};

/// The scratch store is thrown away, so it is written for speed.
const SCRATCH_CONFIG: &[&str] = &[
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.fsync=none",
    "core.looseCompression=1",
    "index.skipHash=true",
];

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
    /// As the agent left it.
    #[serde(default)]
    pub latest: State,
    /// As of the last look, which may have followed the checks. The scratch index holds this tree.
    #[serde(skip)]
    pub current: State,
    /// Those that were made between the first look and the last.
    #[serde(default)]
    pub commits: Vec<Commit>,
    #[serde(skip)]
    answers: Answers,
}

impl Root {
    /// Nothing has been looked at yet.
    pub fn new(
        top: PathBuf,
        prefix: String,
        repository: Option<Repository>,
        scratch: PathBuf,
        own: &[PathBuf],
    ) -> Result<Self> {
        let excluded = own.iter().filter(|folder| folder.starts_with(&top)).cloned().collect();
        let (before, latest, current, first_tree, commits, answers) = Default::default();
        let root = Self {
            top,
            prefix,
            repository,
            scratch,
            excluded,
            before,
            first_tree,
            latest,
            current,
            commits,
            answers,
        };
        root.prepare().context(format_args!("cannot write a snapshot to {}", root.scratch.display()))?;
        root.watch_every_file().map(|()| root)
    }

    pub fn take_baseline(&mut self) -> Result<()> {
        self.look(false)?;
        (self.before, self.latest) = (self.current.clone(), self.current.clone());
        self.first_tree.clone_from(&self.current.tree);
        Ok(())
    }

    /// Treats these paths as ignored files that have always been there.
    pub fn ignore(&mut self, keys: &[String]) {
        for key in keys {
            self.before.ignored.insert(key.clone(), stamp_at(&self.top.join(as_path(&bytes_of(key)))));
        }
    }

    /// Sets `current` to what the folder holds now.
    pub fn look(&mut self, keeps_new_files: bool) -> Result<()> {
        let folder = Folder { top: &self.top, git: self.git(), excluded: &self.excluded, keeps_new_files };
        // With no tree, it is written afresh: after a failure or in another process, the index may be ahead of it.
        let mut last = mem::take(&mut self.current);
        if last.tree.is_empty() {
            last = State { tree: String::new(), ..self.latest.clone() };
        }
        self.current = State::read(&folder, &self.before, &last)?;
        Ok(())
    }

    pub fn empty_tree(&self) -> Result<String> {
        self.git().text(&["mktree"])
    }

    /// Writes these objects to one file in the scratch folder.
    pub fn pack(&self, ids: &[&str]) -> Result<PathBuf> {
        let stem = self.scratch.join("export").to_string_lossy().into_owned();
        let hash = self.git().feed_text(
            &["pack-objects", "-q", "--window=0", "--max-pack-size=0", &stem],
            (ids.join("\n") + "\n").as_bytes(),
        )?;
        Ok(format!("{stem}-{hash}.pack").into())
    }

    /// A path as a receipt shows it.
    pub fn shown(&self, path: &[u8]) -> String {
        format!("{}{}", self.prefix, shown(path))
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
            (self.git(), |path: &&[u8]| self.top.join(as_path(path)).symlink_metadata().is_ok());
        let listed = git.feed(&["ls-files", "-v", "-z"], &[])?;
        let marked = records(&listed).filter(|record| matches!(record[0], b'h' | b's' | b'S'));
        let paths = terminated(marked.filter_map(|record| record.get(2..)).filter(present));
        if !paths.is_empty() {
            for flag in ["--no-assume-unchanged", "--no-skip-worktree"] {
                git.feed(&["update-index", flag, "-z", "--stdin"], &paths)?;
            }
        }
        Ok(())
    }

    /// Git that reads the user's repository and writes only to the scratch folder.
    pub fn git(&self) -> Git {
        let git_dir = self.repository.as_ref().map_or(&self.scratch, |repository| &repository.git_dir);
        let git = Git::in_folder(&self.top).env("GIT_DIR", git_dir).env("GIT_WORK_TREE", &self.top);
        git.env("GIT_INDEX_FILE", self.scratch.join("index"))
            .env("GIT_OBJECT_DIRECTORY", self.scratch.join("objects"))
            .config(SCRATCH_CONFIG)
            .knowing(&self.answers)
    }
}
