//! Results that need not be had again. The next task's baseline is often the last one's check.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::json;
use spine_core::CycleSpec;

use super::findings::Run;

const KEPT_FOR: Duration = Duration::from_secs(3 * 24 * 3600);

pub struct EarlierRuns {
    /// Holds runs that passed. One that failed is never taken from another cycle, since it could have failed for a reason that
    /// has passed, and would then prove a change.
    folder: PathBuf,
    /// All but the tree and the command that a result depends on.
    scope: String,
    /// This cycle's own runs on the old code, by their checks' places.
    pub(super) baselines: HashMap<usize, Run>,
}

impl EarlierRuns {
    /// No sandbox may write to `folder`.
    pub fn new(folder: &Path, spec: &CycleSpec) -> Self {
        let settings = &spec.settings;
        let cwd = spec
            .worktree
            .as_ref()
            .map_or(settings.cwd.clone(), |worktree| worktree.original_of(&settings.cwd));
        let scope = json!([
            cwd,
            spec.worktree.is_some(),
            spec.project_settings,
            settings.sandbox,
            settings.network,
            spec.trust_checks
        ]);
        Self { folder: folder.to_owned(), scope: scope.to_string(), baselines: HashMap::new() }
    }

    /// For when set-up has run again.
    pub fn forget_baselines(&mut self) {
        self.baselines.clear();
    }

    fn file(&self, tree: &str, command: &str) -> PathBuf {
        self.folder
            .join(blake3::hash(format!("{}\0{tree}\0{command}", self.scope).as_bytes()).to_hex().as_str())
    }

    pub(super) fn passed_on(&self, tree: &str, command: &str) -> Option<Run> {
        let mut run: Run = serde_json::from_slice(&fs::read(self.file(tree, command)).ok()?).ok()?;
        command.clone_into(&mut run.result.command);
        Some(run)
    }

    /// It is only a cache, so a failure to write is none.
    pub(super) fn keep(&self, tree: &str, run: &Run) {
        let mut run = run.clone();
        // A command or a message may hold a secret.
        let file = self.file(tree, &std::mem::take(&mut run.result.command));
        run.results.tests.iter_mut().for_each(|test| test.message = None);
        fs::create_dir_all(&self.folder).and_then(|()| fs::write(file, serde_json::to_vec(&run)?)).ok();
        spine_workspace::forget_older(&self.folder, KEPT_FOR);
    }
}
