//! Where Spine keeps its files, and how they are kept from a sandboxed agent.

use std::{
    env,
    fs::{self, DirBuilder},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use spine_core::{Context, CycleId, Error, Result, Settings};
use spine_process::ProtectedPaths;

/// What is hidden one by one when the whole folder cannot be. The runner holds each database open, so its
/// companion files stay in place for as long as a sandbox mounts over them.
const PRIVATE: &[&str] = &[
    "config.toml",
    "timeline.db",
    "timeline.db-wal",
    "timeline.db-shm",
    "derived.db",
    "derived.db-wal",
    "derived.db-shm",
    "prices.json",
    "blobs",
    "leftovers",
    "logs",
    "outbox",
    "passed",
    "run",
    "shared",
    "worker.lock",
];

#[derive(Clone, Debug)]
pub struct Home {
    pub config_file: PathBuf,
    /// Holds the timeline.
    pub data: PathBuf,
    /// Holds installed agents and their schemas. It can be deleted.
    pub cache: PathBuf,
}

impl Home {
    /// Everything under one folder.
    pub fn at(folder: &Path) -> Self {
        Self { config_file: folder.join("config.toml"), data: folder.to_owned(), cache: folder.join("cache") }
    }

    /// Creates the folders, for their owner only, and resolves links, which a sandbox's mounts do not follow.
    pub fn create(self) -> Result<Self> {
        let create = |folder: &Path| {
            let made = DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)
                .and_then(|()| folder.canonicalize());
            made.context(format_args!("cannot create Spine's folder {}", folder.display()))
                .map_err(|error| error.hint("SPINE_HOME chooses another."))
        };
        let config_folder = create(self.config_file.parent().unwrap_or(&self.data))?;
        let config_file = config_folder.join(self.config_file.file_name().unwrap_or_default());

        // A sandbox can hide only what exists when it starts. On read-only storage nothing is logged.
        for folder in [self.outbox(), self.logs(), self.leftovers(), self.passed_runs()] {
            create(&folder).ok();
        }
        Ok(Self { config_file, data: create(&self.data)?, cache: create(&self.cache)? })
    }

    pub fn runs(&self) -> PathBuf {
        self.data.join("run")
    }

    pub fn run_folder(&self, id: CycleId) -> PathBuf {
        self.runs().join(id.to_string())
    }

    pub fn locks(&self) -> PathBuf {
        self.runs().join("locks")
    }

    /// Holds why a project's forge could not be polled, for as long as that lasts.
    pub fn forge_trouble(&self, project: &str) -> PathBuf {
        self.runs().join("forges").join(&blake3::hash(project.as_bytes()).to_hex()[..16])
    }

    pub fn logs(&self) -> PathBuf {
        self.data.join("logs")
    }

    /// How another Spine process is told of this home.
    pub fn arguments(&self) -> [&Path; 3] {
        [&self.config_file, &self.data, &self.cache]
    }

    pub fn outbox(&self) -> PathBuf {
        self.data.join("outbox")
    }

    pub fn leftovers(&self) -> PathBuf {
        self.data.join("leftovers")
    }

    pub fn passed_runs(&self) -> PathBuf {
        self.data.join("passed")
    }

    /// Each project has its own, so that one's install scripts cannot change another's packages.
    pub fn package_caches(&self, project: &Path) -> PathBuf {
        let hash = blake3::hash(project.as_os_str().as_encoded_bytes());
        self.cache.join("packages").join(&hash.to_hex()[..16])
    }

    pub fn worktrees(&self) -> PathBuf {
        self.data.join("worktrees")
    }

    pub fn folders(&self) -> Vec<&Path> {
        let mut folders: Vec<&Path> =
            [Some(self.data.as_path()), self.config_file.parent()].into_iter().flatten().collect();
        folders.dedup();
        folders
    }

    /// `also_hidden` are folders beside Spine's own.
    pub(crate) fn protected_paths(
        &self,
        settings: &Settings,
        program: &Path,
        also_hidden: &[PathBuf],
    ) -> Result<ProtectedPaths> {
        let program = program.canonicalize().unwrap_or_else(|_| program.to_owned());
        let open: Vec<&PathBuf> = [&settings.cwd].into_iter().chain(&settings.add_dirs).collect();
        let mut protected =
            ProtectedPaths { canary: self.data.join("timeline.db"), ..ProtectedPaths::default() };
        if !protected.canary.exists() {
            protected.canary = self.runs().join("canary");
            // Not written again, since it would be empty for a moment under another cycle's probe.
            if !protected.canary.metadata().is_ok_and(|file| file.len() > 0) {
                let written =
                    fs::create_dir_all(self.runs()).and_then(|()| fs::write(&protected.canary, "private"));
                written.context(format_args!("cannot write {}", protected.canary.display()))?;
            }
        }
        for folder in self.folders() {
            if open.iter().chain([&&program]).any(|needed| needed.starts_with(folder)) {
                protected.read_only.push(folder.to_owned());
                protected
                    .hidden
                    .extend(PRIVATE.iter().map(|name| folder.join(name)).filter(|path| path.exists()));
            } else {
                protected.hidden.push(folder.to_owned());
            }
        }
        if !self.cache.starts_with(&self.data) {
            protected.read_only.push(self.cache.clone());
        }
        let private = |dir: &Path| {
            self.folders().contains(&dir)
                || dir.starts_with(&self.cache)
                || protected.hidden.iter().any(|path| dir.starts_with(path))
        };
        if let Some(dir) = open.iter().find(|dir| settings.sandbox.confines() && private(dir)) {
            return Err(Error::new(format!(
                "{} holds Spine's own files, which a sandboxed agent may not touch",
                dir.display()
            ))
            .hint("Run in another folder, or point SPINE_HOME elsewhere."));
        }
        protected.hidden.extend_from_slice(also_hidden);
        let temporary =
            [PathBuf::from("/tmp"), env::temp_dir()].into_iter().filter_map(|dir| dir.canonicalize().ok());
        let writable: Vec<PathBuf> = open.into_iter().cloned().chain(temporary).collect();
        let covered: Vec<&Path> = self
            .folders()
            .into_iter()
            .chain([self.cache.as_path()])
            .chain(also_hidden.iter().map(PathBuf::as_path))
            .collect();
        for folder in covered.iter().flat_map(|folder| folder.ancestors().skip(1)) {
            let movable = writable.iter().any(|root| folder.starts_with(root))
                && !writable.iter().any(|root| root == folder);
            let taken = covered.iter().any(|covered| folder.starts_with(covered))
                || protected.pinned.iter().any(|pin| pin == folder);
            if movable && !taken {
                protected.pinned.push(folder.to_owned());
            }
        }
        Ok(protected)
    }
}
