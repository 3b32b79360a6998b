//! `spine verify`: finds the commits, the checks and the set-up, and has them graded in a throwaway worktree.

use std::{path::Path, sync::atomic::AtomicBool};

use spine_core::{Error, Request, Result, spec::ProjectSpec};
use spine_runner::{
    Machine,
    trial::{Progress, Trial},
};
use spine_workspace::{Repository, revisions};

use crate::trial::{resolved, run};

pub struct Commits {
    pub revision: String,
    pub base: Option<String>,
    /// In place of the project's, or of those that would be proposed.
    pub setup: Vec<String>,
}

pub struct Verification {
    pub base: String,
    pub commit: String,
    pub trial: Trial,
}

pub fn verify_commits(
    machine: &Machine,
    request: Request,
    commits: Commits,
    interrupted: &AtomicBool,
    tell: impl FnMut(Progress<'_>),
) -> Result<Verification> {
    let cwd = crate::validate::folder(request.cwd.as_deref().unwrap_or(Path::new(".")), "--cwd")?;
    let repository = Repository::required(&cwd, "`spine verify`")?;
    let commit = revisions::required(&repository, &commits.revision)?;
    let base = revisions::base_of(&repository, &commit, commits.base.as_deref())?;
    let mut record =
        resolved(machine, Request { worktree: Some(true), from: Some(commit.clone()), ..request })?;
    let spec = &mut record.queued.spec;
    spec.grading.prove = true;
    if spec.project_settings.is_none() || !spec.has_checks() {
        let folder = cwd.strip_prefix(&repository.top).unwrap_or(Path::new(""));
        let (folder, proposal) =
            spine_verify::detect::propose_for_commits(&repository, folder, [&base, &commit], &spec.checks)?;
        if spec.checks.is_empty() && !proposal.checks.is_empty() {
            spec.checks = proposal.checks;
            spec.settings.cwd = spec
                .worktree
                .iter()
                .flat_map(|worktree| worktree.path.components())
                .chain(folder.components())
                .collect();
        }
        let path = repository.top.join(&folder).components().collect();
        spec.project_settings.get_or_insert(ProjectSpec {
            path,
            folder,
            setup: proposal.setup,
            ..ProjectSpec::default()
        });
    }
    if let Some(project) = spec.project_settings.as_mut().filter(|_| !commits.setup.is_empty()) {
        project.setup = commits.setup;
    }
    if !spec.has_checks() {
        return Err(Error::new("Spine knows no test command for this project")
            .hint("Name it: spine verify --check CMD [--setup CMD]"));
    }
    let mut trial = run(machine, &record, Some(&base), interrupted, tell)?;
    if repository.head.as_ref() == Some(&commit) && revisions::has_uncommitted_edits(&repository)? {
        trial.warnings.push("your uncommitted edits were not graded, only the commit".to_owned());
    }
    Ok(Verification { base, commit, trial })
}
