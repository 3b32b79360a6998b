//! What a cycle changed on disk, whichever tool wrote it.
//!
//! A snapshot is a git tree, written through a copy of the index into a scratch object store. The user's
//! index, stash and branches are not touched, and edits made before the cycle are part of the baseline.

use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};
use spine_core::{
    Context, Result, Settings, Time,
    changes::Commit,
    kinds::WorkspaceChanged,
    text::{listed, one_line},
};

use crate::{placeholders::Placeholders, repository::Repository, root::Root};

const SAVED: &str = "snapshot.json";
const MAX_IGNORED: usize = 50;

#[derive(Debug, Serialize, Deserialize)]
pub struct Workspace {
    scratch: PathBuf,
    /// In seconds since the epoch.
    began: i64,
    /// The cycle's own folder first, then submodules and added folders.
    roots: Vec<Root>,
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
        let mut workspace: Self = serde_json::from_slice(&saved).context("the snapshot is damaged")?;
        for root in &mut workspace.roots {
            // Its git may have been killed with it.
            fs::remove_file(root.scratch.join("index.lock")).ok();
            if !workspace.agent_stopped {
                // The scratch index may be ahead of the saved tree, so the next look must not reuse that.
                root.latest.tree.clear();
            }
        }
        Ok(Some(workspace))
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
        let scratch = self.scratch.join(format!("snapshot-{}", self.roots.len()));
        let root = Root::snapshot(top.clone(), prefix.clone(), repository, scratch.clone(), own);
        self.roots.push(root.inspect_err(|_| drop(fs::remove_dir_all(&scratch)))?);
        submodules.iter().try_for_each(|path| {
            self.follow(&top.join(path), Some(format!("{prefix}{}/", path.display())), own)
        })
    }

    fn save(&self) -> Result<()> {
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
        for root in &mut self.roots {
            root.latest = root.look()?;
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
        let mut changed = WorkspaceChanged::default();
        for root in &self.roots {
            changed.changes.files.extend(root.files()?);
            changed.patch += &root.patch(&mut self.warnings)?;
            let own = |path: &str| root.excluded.iter().any(|folder| root.top.join(path).starts_with(folder));
            let ignored = root
                .latest
                .ignored
                .iter()
                .filter(|(path, stamp)| root.before.is_news(path, stamp) && !own(path))
                .map(|(path, _)| path);
            changed
                .changes
                .ignored
                .extend(ignored.take(MAX_IGNORED).map(|path| format!("{}{path}", root.prefix)));
            changed.changes.commits.extend_from_slice(&root.commits);
        }
        changed.changes.files.retain(|file| !self.placeholders.is_left(Path::new(&file.path)));
        Ok(changed)
    }

    /// Keeps what the checks wrote from being counted as the agent's work in the next round.
    pub fn overlook_recent(&mut self) -> Result<()> {
        self.roots.iter_mut().try_for_each(Root::overlook_recent)?;
        self.save()
    }

    /// Commits what the latest look found in the cycle's own repository.
    pub fn commit(&mut self, message: &str) -> Result<Option<Commit>> {
        let Some((root, others)) = self.roots.split_first() else { return Ok(None) };
        let Some(repository) = &root.repository else { return Ok(None) };
        let mut left_out = Vec::new();
        let commit = root.commit(repository, message, &mut left_out)?;
        if !left_out.is_empty() {
            let files = one_line(&listed(left_out.iter().map(String::as_str)), 300);
            self.warnings
                .push(format!("not committed, because your own uncommitted work is in them too: {files}"));
        }
        for other in others {
            if !other.files()?.is_empty() {
                self.warnings.push(format!(
                    "changes in {} are not committed: it is outside the repository",
                    other.prefix
                ));
            }
        }
        Ok(commit)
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
    let log = repository.git().text(&[
        "rev-list",
        "--reverse",
        "--max-count=1000",
        "--pretty=oneline",
        &format!("--max-age={began}"),
        &range,
    ])?;
    let commit = |line: &str| {
        line.split_once(' ').map(|(id, subject)| Commit { id: id.to_owned(), subject: subject.to_owned() })
    };
    Ok(log.lines().filter_map(commit).collect())
}
