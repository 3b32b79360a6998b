//! `[projects.NAME]`.

use crate::forge_config::ForgeConfig;
use spine_core::job::{JobOptions, MergePolicy};
use std::path::{Component, PathBuf};

use serde::Deserialize;
use spine_core::{Approvals, Error, Result, Sandbox, Usd, grade::Grade, time::Limit};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ProjectConfig {
    pub path: PathBuf,
    pub checks: Vec<String>,
    /// Run in each new worktree, before the agent.
    pub setup: Vec<String>,
    /// Ignored files that a worktree needs.
    pub copy: Vec<PathBuf>,
    /// Services on this machine that checks may reach.
    pub local_ports: Vec<u16>,
    pub guard: Vec<String>,
    pub unguard: Vec<String>,
    pub prove: bool,
    pub require: Option<Grade>,
    pub hidden_checks: Vec<String>,
    pub hidden_files: Option<PathBuf>,
    pub may_decline: bool,
    pub wait_for_provider: Option<Limit>,
    pub fallback: Vec<String>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub sandbox: Option<Sandbox>,
    pub approvals: Option<Approvals>,
    pub network: Option<bool>,
    pub add_dirs: Vec<PathBuf>,
    pub trust_checks: bool,
    pub fix: Option<u32>,
    pub timeout: Option<Limit>,
    pub idle_timeout: Option<Limit>,
    pub budget: Option<Usd>,
    pub commit: Option<bool>,
    pub worktree: Option<bool>,
    pub labels: Vec<String>,
    pub on_finish: Vec<String>,
    /// The defaults of `spine ship`.
    pub into: Option<String>,
    pub plan_with: Option<String>,
    pub attempts: Option<usize>,
    pub review_with: Option<String>,
    pub merge: Option<MergePolicy>,
    pub pr: Option<bool>,
    /// A job becomes a merge commit, and not one commit of its own.
    pub merge_commits: bool,
    pub forge: Option<ForgeConfig>,
}

impl ProjectConfig {
    pub fn job_options(&self) -> JobOptions {
        let Self { into, plan_with, attempts, review_with, merge, pr, .. } = self.clone();
        JobOptions { into, plan_with, agents: Vec::new(), attempts, review_with, merge, pr }
    }

    pub fn check(&self) -> Result<()> {
        if self.path.as_os_str().is_empty() {
            return Err(Error::new("it needs a `path`").hint("`spine init` writes a whole table."));
        }
        let is_inside = |path: &PathBuf| {
            path.file_name().is_some()
                && path.components().all(|part| {
                    matches!(part, Component::Normal(_) | Component::CurDir) && part.as_os_str() != ".git"
                })
        };
        if let Some(path) = self.copy.iter().find(|path| !is_inside(path)) {
            return Err(Error::new(format!(
                "`copy` names `{}`, which is no file or folder in the project",
                path.display()
            ))
            .hint("Give a path from the project's folder, such as \".env\"."));
        }
        if let Some(port) = self.local_ports.iter().find(|port| **port < 1024) {
            return Err(Error::new(format!(
                "`local_ports` has {port}, and a sandbox can listen on no port below 1024"
            ))
            .hint("Use `network = true` for that."));
        }
        if self.setup.iter().chain(&self.checks).any(|command| command.trim().is_empty()) {
            return Err(Error::new("a command in `setup` or `checks` is empty"));
        }
        self.forge.iter().try_for_each(ForgeConfig::check)?;
        spine_verify::guard::compile(&[&self.guard[..], &self.unguard].concat()).map(drop)
    }
}
