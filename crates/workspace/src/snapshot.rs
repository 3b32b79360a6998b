//! What a cycle changed on disk, whichever tool wrote it.
//!
//! A snapshot is a git tree, written through a copy of the index into a scratch object store. The user's
//! index, stash and branches are not touched, and edits made before the cycle are part of the baseline.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};
use spine_core::{
    Context, Error, Result, Settings, Time,
    changes::{Changes, Commit},
    kinds::WorkspaceChanged,
};

use crate::{
    changes::Rewrite, diff::commits_in, paths::has_entries, placeholders::Placeholders,
    repository::Repository, root::Root, worktree_setup,
};

const SAVED: &str = "snapshot.json";

#[derive(Debug, Serialize, Deserialize)]
pub struct Workspace {
    scratch: PathBuf,
    /// In seconds since the epoch.
    began: i64,
    /// The cycle's own folder first, then submodules and added folders.
    pub(crate) roots: Vec<Root>,
    /// Submodules that are not checked out, with their prefixes. Git shows nothing that is written there.
    #[serde(default)]
    empty_submodules: Vec<(PathBuf, String)>,
    /// Set this if its changes are to be committed.
    #[serde(default)]
    pub keeps_new_files: bool,
    placeholders: Placeholders,
    /// The agent has not run since the latest look, so whatever has changed since is somebody else's.
    #[serde(default)]
    agent_stopped: bool,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

impl Workspace {
    /// Records the folders as they are now, in `scratch`, where another process can pick them up.
    /// Changes in the `own` folders are left out.
    pub fn snapshot(
        scratch: &Path,
        settings: &Settings,
        own: &[PathBuf],
        placeholders: &[&str],
    ) -> Result<Self> {
        let mut workspace = Self {
            scratch: scratch.to_owned(),
            began: Time::from(SystemTime::now()).timestamp().as_second(),
            roots: Vec::new(),
            empty_submodules: Vec::new(),
            keeps_new_files: false,
            placeholders: Placeholders::expect(settings, placeholders),
            agent_stopped: true,
            warnings: Vec::new(),
        };
        workspace.follow(&settings.cwd, Some(String::new()), own)?;
        for folder in &settings.add_dirs {
            if let Err(error) = workspace.follow(folder, None, own) {
                workspace
                    .warnings
                    .push(format!("changes in an added folder are not listed: {}", error.message));
            }
        }
        workspace.save().map(|()| workspace)
    }

    /// The snapshot that another process left in `scratch`, if it got that far.
    pub fn reopen(scratch: &Path) -> Result<Option<Self>> {
        let Ok(saved) = fs::read(scratch.join(SAVED)) else { return Ok(None) };
        let workspace: Self = serde_json::from_slice(&saved).context("the snapshot is damaged")?;
        for root in &workspace.roots {
            // Its git may have been killed with it.
            for name in ["index.lock", "draft-index.lock"] {
                fs::remove_file(root.scratch.join(name)).ok();
            }
        }
        Ok(Some(workspace))
    }

    /// For a cycle that was paused. What has changed since is somebody else's, and its agent may be another.
    pub fn resume(&mut self, settings: &Settings, placeholders: &[&str]) -> Result<()> {
        self.placeholders = Placeholders::expect(settings, placeholders);
        self.overlook_recent()
    }

    /// Call this before the agent runs, so that whoever reopens the snapshot knows to look again.
    pub fn agent_starts(&mut self) -> Result<()> {
        self.agent_stopped = false;
        self.save()
    }

    /// Whether [`Self::last_changes`] holds all that the agent did.
    pub fn is_up_to_date(&self) -> bool {
        self.agent_stopped
    }

    /// Without a `prefix`, the folder's paths are shown whole.
    fn follow(&mut self, folder: &Path, prefix: Option<String>, own: &[PathBuf]) -> Result<()> {
        let repository = Repository::around(folder)?;
        let top = repository.as_ref().map_or(folder, |repository| &repository.top).to_owned();
        let covers =
            |root: &Root| root.top == top || (root.repository.is_none() && top.starts_with(&root.top));
        if self.roots.iter().any(covers) {
            return Ok(());
        }
        let prefix = prefix.unwrap_or_else(|| format!("{}/", top.display()));
        let submodules = repository.as_ref().map(Repository::submodules).transpose()?.unwrap_or_default();
        let environment = repository.as_ref().map(worktree_setup::environment).unwrap_or_default();
        self.add_root(top.clone(), prefix.clone(), repository, own, |root| {
            root.ignore(&environment);
            root.take_baseline()
        })?;
        for path in submodules {
            let (folder, prefix) = (top.join(&path), format!("{prefix}{}/", path.display()));
            if folder.join(".git").exists() {
                self.follow(&folder, Some(prefix), own)?;
            } else if has_entries(&folder) {
                self.add_root(folder, prefix, None, own, Root::take_baseline)?;
            } else {
                self.empty_submodules.push((folder, prefix));
            }
        }
        Ok(())
    }

    fn add_root(
        &mut self,
        top: PathBuf,
        prefix: String,
        repository: Option<Repository>,
        own: &[PathBuf],
        begin: impl FnOnce(&mut Root) -> Result<()>,
    ) -> Result<()> {
        let scratch = self.scratch.join(format!("snapshot-{}", self.roots.len()));
        let root = Root::new(top, prefix, repository, scratch.clone(), own)
            .and_then(|mut root| begin(&mut root).map(|()| root));
        self.roots.push(root.inspect_err(|_| drop(fs::remove_dir_all(&scratch)))?);
        Ok(())
    }

    /// One that has been checked out meanwhile holds nobody's work.
    fn follow_filled_submodules(&mut self) -> Result<()> {
        let is_filled =
            |(folder, _): &mut (PathBuf, String)| has_entries(folder) && !folder.join(".git").exists();
        for (folder, prefix) in Vec::from_iter(self.empty_submodules.extract_if(.., is_filled)) {
            self.add_root(folder, prefix, None, &[], |root| {
                root.first_tree = root.empty_tree()?;
                root.before.tree.clone_from(&root.first_tree);
                Ok(())
            })?;
        }
        Ok(())
    }

    pub(crate) fn save(&self) -> Result<()> {
        let (draft, saved) = (
            self.scratch.join("snapshot.draft"),
            serde_json::to_vec(self).context("cannot encode a snapshot")?,
        );
        fs::write(&draft, saved)
            .and_then(|()| fs::rename(&draft, self.scratch.join(SAVED)))
            .context("cannot save a snapshot")
    }

    /// Looks at the folders, and saves what it finds. No agent may be running.
    pub fn look(&mut self) -> Result<()> {
        self.remove_placeholders();
        self.follow_filled_submodules()?;
        for (index, root) in self.roots.iter_mut().enumerate() {
            root.look(self.keeps_new_files && index == 0)?;
            root.latest = root.current.clone();
            if let Some(repository) = &root.repository {
                root.commits = new_commits(repository, self.began)?;
            }
        }
        self.agent_stopped = true;
        // Only recovery reads it, and a full disk must not hide the changes.
        self.save().ok();
        Ok(())
    }

    /// Everything that differs from the snapshot now.
    pub fn changes(&mut self) -> Result<WorkspaceChanged> {
        self.look()?;
        self.last_changes()
    }

    /// Everything that differed from the snapshot at the latest look.
    pub fn last_changes(&mut self) -> Result<WorkspaceChanged> {
        let (mut changes, mut patch) = (Changes::default(), Vec::new());
        for root in &self.roots {
            changes.files.extend(root.files()?);
            patch.extend(root.patch()?);
            let [written, deleted] = root.ignored_changes();
            changes.ignored.extend(written);
            changes.ignored_deleted.extend(deleted);
            changes.commits.extend_from_slice(&root.commits);
        }
        changes.files.retain(|file| !self.placeholders.is_left(Path::new(&file.path)));
        Ok(WorkspaceChanged::new(changes, &patch))
    }

    /// The git tree of the cycle's own folder, as the agent left it.
    pub fn tree(&self) -> Option<String> {
        self.roots.first().map(|root| root.latest.tree.clone())
    }

    /// Its tree before the agent ran, or with `committed` the commit that was checked out.
    pub fn first_tree(&self, committed: bool) -> Result<String> {
        let root = self.own_root()?;
        match root.repository.as_ref().filter(|_| committed) {
            Some(repository) => repository.head.clone().map_or_else(|| root.empty_tree(), Ok),
            None => Ok(root.first_tree.clone()),
        }
    }

    /// The top of the cycle's own folder, and the folders in it that git ignores or that set-up made.
    pub fn ignored_folders(&self) -> (PathBuf, Vec<PathBuf>) {
        let Some(root) = self.roots.first() else { return Default::default() };
        let names = root.latest.ignored.keys().chain(root.before.ignored.keys());
        // An environment that ignores itself is listed by its parts.
        let folders =
            names.filter_map(|name| name.strip_suffix("pyvenv.cfg").unwrap_or(name).strip_suffix('/'));
        (root.top.clone(), BTreeSet::from_iter(folders).into_iter().map(|name| root.top.join(name)).collect())
    }

    pub(crate) fn own_root(&self) -> Result<&Root> {
        self.roots.first().ok_or_else(|| Error::new("the snapshot has no folder"))
    }

    pub fn repository(&self) -> Option<&Repository> {
        self.roots.first()?.repository.as_ref()
    }

    /// Looks again, and returns the files that have changed since the look before. Added folders are left out.
    pub fn rewritten(&mut self) -> Result<Vec<Rewrite>> {
        let mut rewrites = Vec::new();
        for (index, root) in
            self.roots.iter_mut().enumerate().filter(|(_, root)| !root.prefix.starts_with('/'))
        {
            let before = root.current.tree.clone();
            root.look(false)?;
            let found = root.rewrites(&before, &root.current.tree)?;
            // Nothing in a submodule is committed.
            rewrites.extend(
                found
                    .into_iter()
                    .map(|rewrite| Rewrite { is_agents: rewrite.is_agents && index == 0, ..rewrite }),
            );
        }
        Ok(rewrites)
    }

    /// Counts the new versions of the agent's own files as its work, as after a formatter.
    pub fn adopt(&mut self, rewrites: &[Rewrite]) -> Result<()> {
        if let Some(root) = self.roots.first_mut() {
            root.adopt(rewrites)?;
        }
        self.save()
    }

    /// Keeps what the checks wrote from being counted as the agent's work in the next round.
    pub fn overlook_recent(&mut self) -> Result<()> {
        for root in &mut self.roots {
            root.overlook_recent()?;
        }
        self.save()
    }

    /// After set-up has run again, so that what it made is not counted as the agent's work.
    pub fn overlook_setup(&mut self) {
        if let Some(root) = self.roots.first_mut() {
            root.ignore(&root.repository.as_ref().map(worktree_setup::environment).unwrap_or_default());
        }
    }

    pub fn remove_placeholders(&mut self) {
        self.placeholders.remove();
    }
}

/// Oldest first. Older commits that a checkout or a pull has brought in are not the agent's.
fn new_commits(repository: &Repository, began: i64) -> Result<Vec<Commit>> {
    let Some(head) = repository.current_head()?.filter(|head| Some(head) != repository.head.as_ref()) else {
        return Ok(Vec::new());
    };
    let range = repository.head.as_ref().map_or(head.clone(), |first| format!("{first}..{head}"));
    commits_in(&repository.git(), &[&format!("--max-age={began}"), &range])
}
