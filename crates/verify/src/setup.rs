//! Makes a worktree ready for work: its project's `setup` commands, and then its `copy`.

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::SystemTime,
};

use spine_core::{Context, CycleSpec, Result, spec::ProjectSpec};
use spine_workspace::{
    Repository, is_cache,
    worktree_setup::{self, Untracked},
};
use walkdir::WalkDir;

use crate::{
    checker::Checker,
    command::Command,
    setup_inputs::{SetupInputs, script_text},
};

/// In the worktree's git folder, which no sandbox can write to: the inputs of the last set-up that was allowed to run.
const ALLOWED: &str = "spine-setup.json";
/// Beside it, once that has succeeded.
const DONE: &str = "spine-setup-done";
/// An installer runs code from these, and the agent may have put its own there.
const INSTALLED: &[&str] = &["node_modules", ".venv", "venv"];

/// A set-up that is due.
pub struct Setup<'a> {
    project: &'a ProjectSpec,
    checkout: Repository,
    inputs: SetupInputs,
    /// The install scripts that have changed since set-up last ran here. A person must allow them.
    pub changed_scripts: Vec<String>,
    pub has_run_before: bool,
}

impl<'a> Setup<'a> {
    /// `None` outside a worktree, and while nothing that set-up depends on has changed.
    pub fn due(spec: &'a CycleSpec, checkout: Repository, is_forced: bool) -> Result<Option<Self>> {
        let project = spec.project_settings.as_ref().filter(|project| {
            spec.worktree.is_some() && !(project.setup.is_empty() && project.copy.is_empty())
        });
        let Some(project) = project else { return Ok(None) };
        let inputs = inputs_of(&checkout, project)?;
        let allowed: Option<SetupInputs> = fs::read(checkout.git_dir.join(ALLOWED))
            .ok()
            .and_then(|saved| serde_json::from_slice(&saved).ok());
        if !is_forced && allowed.as_ref() == Some(&inputs) && checkout.git_dir.join(DONE).exists() {
            return Ok(None);
        }
        let has_run_before = allowed.is_some();
        let changed_scripts =
            allowed.map(|allowed| inputs.scripts_changed_since(&allowed)).unwrap_or_default();
        Ok(Some(Self { project, checkout, inputs, changed_scripts, has_run_before }))
    }

    /// What a person is asked to allow, with each changed script whole.
    pub fn question(&self) -> String {
        let scripts = self.changed_scripts.iter().map(|path| {
            format!("\n\n# {path}\n{}", script_text(&self.checkout.top.join(path), self.project).trim_end())
        });
        self.project.setup.join("\n") + &scripts.collect::<String>()
    }

    /// Clears the way, and returns what [`Self::finish`] needs.
    pub fn begin(&self) -> Result<Untracked> {
        fs::remove_file(self.checkout.git_dir.join(DONE)).ok();
        self.save(&self.inputs)?;
        let copies: Vec<PathBuf> = self.project.copy.iter().map(|path| self.folder().join(path)).collect();
        for path in worktree_setup::paths(&self.checkout) {
            let installed = path
                .ancestors()
                .take_while(|folder| *folder != self.checkout.top)
                .filter(|folder| INSTALLED.iter().any(|name| folder.ends_with(name)));
            if installed.count() > 0
                && self.is_inside(&path)
                && !copies.iter().any(|copy| path.starts_with(copy))
            {
                fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path)).ok();
            }
        }
        Untracked::read(&self.checkout)
    }

    /// They have the network, so they see neither the files of `copy` nor their originals.
    pub fn commands(&self, checker: &Checker<'_>) -> Result<Vec<Command>> {
        let private = self.project.copy.iter().filter(|path| !is_cache(&path.to_string_lossy()));
        let places = private.flat_map(|path| [self.folder().join(path), self.project.path.join(path)]);
        let secrets: Vec<PathBuf> = places.filter_map(|path| path.canonicalize().ok()).collect();
        self.project.setup.iter().map(|command| checker.setup(command, &self.folder(), &secrets)).collect()
    }

    /// Copies, if the commands `succeeded`, and notes what is now there. Returns warnings.
    pub fn finish(self, before: &Untracked, succeeded: bool) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for path in self.project.copy.iter().filter(|_| succeeded) {
            let (source, target) = (self.project.path.join(path), self.folder().join(path));
            if !source.exists() {
                warnings
                    .push(format!("the project's `copy` names {}, which does not exist", source.display()));
            } else if let Err(cause) = self.copy(&source, &target) {
                warnings.push(format!("{} could not be copied to the worktree: {cause}", source.display()));
            }
        }
        before.note_new(&self.checkout)?;
        if succeeded {
            // Set-up may have written a lock file.
            self.save(&inputs_of(&self.checkout, self.project)?)?;
            fs::write(self.checkout.git_dir.join(DONE), "").context("cannot note that set-up has run")?;
        }
        Ok(warnings)
    }

    /// What the worktree has already stays as it is.
    fn copy(&self, source: &Path, target: &Path) -> io::Result<()> {
        let source = source.canonicalize()?;
        for entry in WalkDir::new(&source) {
            let entry = entry?;
            let place: PathBuf = target
                .join(entry.path().strip_prefix(&source).unwrap_or(entry.path()))
                .components()
                .collect();
            if entry.file_type().is_dir() || place.symlink_metadata().is_ok() {
                continue;
            }
            if !self.is_inside(&place) {
                return Err(io::Error::other("a link leads out of the worktree"));
            }
            fs::create_dir_all(place.parent().unwrap_or(target))?;
            if entry.file_type().is_symlink() {
                symlink(fs::read_link(entry.path())?, place)?;
            } else if entry.file_type().is_file() {
                fs::copy(entry.path(), place)?;
            }
        }
        Ok(())
    }

    /// Spine acts here outside any sandbox, so it follows no link that the repository or the agent has made.
    fn is_inside(&self, path: &Path) -> bool {
        path.ancestors()
            .skip(1)
            .find_map(|folder| folder.canonicalize().ok())
            .is_some_and(|real| real.starts_with(&self.checkout.top))
    }

    fn folder(&self) -> PathBuf {
        self.checkout.top.join(&self.project.folder).components().collect()
    }

    fn save(&self, inputs: &SetupInputs) -> Result<()> {
        let save = || fs::write(self.checkout.git_dir.join(ALLOWED), serde_json::to_vec(inputs)?);
        save().context("cannot note what set-up depends on")
    }
}

/// When set-up last succeeded in this worktree.
pub fn finished_at(checkout: &Repository) -> Option<SystemTime> {
    checkout.git_dir.join(DONE).metadata().and_then(|file| file.modified()).ok()
}

fn inputs_of(checkout: &Repository, project: &ProjectSpec) -> Result<SetupInputs> {
    if project.setup.is_empty() {
        Ok(SetupInputs::default())
    } else {
        SetupInputs::read(checkout, project, &worktree_setup::paths(checkout))
    }
}
