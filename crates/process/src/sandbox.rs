//! Spine's own sandbox, for agents that have none and for the checks of agents that lend none.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use spine_core::{Error, Result, Sandbox, Settings};

use crate::{Launch, ProtectedPaths};

pub const ENFORCER: &str = "Spine's sandbox (bubblewrap)";

/// Finds a program that `who` cannot be confined without.
pub fn require(program: &str, package: &str, who: &str) -> Result<PathBuf> {
    which::which(program).map_err(|_| {
        Error::new(format!("{who} cannot be confined without {package}, and there is no `{program}` on PATH"))
            .hint(format!("Install it (apt install {package}), or use --sandbox danger-full-access."))
    })
}

/// What one sandbox allows beyond the cycle's own folders.
pub struct Rules<'a> {
    pub sandbox: Sandbox,
    pub network: bool,
    /// Writable at every level.
    pub state: &'a [PathBuf],
    pub read_only: &'a [PathBuf],
    /// Covered with an empty folder that is thrown away.
    pub screened: &'a [PathBuf],
}

pub fn wrap(
    launch: Launch,
    settings: &Settings,
    protected: &ProtectedPaths,
    rules: &Rules<'_>,
) -> Result<Launch> {
    let writes = rules.sandbox == Sandbox::WorkspaceWrite;
    let temporary = [PathBuf::from("/tmp"), env::temp_dir()];
    let workspace =
        [&settings.cwd].into_iter().chain(&settings.add_dirs).chain(&temporary).chain(&protected.pinned);
    let git = git_folders(settings);
    let mut mounts: Vec<(&Path, &str)> =
        (workspace.filter(|_| writes).chain(rules.state).map(|path| (path.as_path(), "--bind-try")))
            .chain(
                protected
                    .read_only
                    .iter()
                    .chain(rules.read_only)
                    .chain(&git)
                    .map(|path| (path.as_path(), "--ro-bind-try")),
            )
            .chain(rules.screened.iter().map(|path| (path.as_path(), "--tmpfs")))
            .chain(protected.hidden.iter().map(|path| (path.as_path(), "hide")))
            .collect();
    // A later mount covers an earlier one, so the deeper rule comes later.
    mounts.sort_by_key(|(path, _)| path.components().count());
    let mut args = "--unshare-user --unshare-pid --unshare-ipc --cap-drop ALL --new-session --ro-bind / / --dev /dev --proc /proc"
        .split(' ')
        .map(str::to_owned)
        .collect::<Vec<_>>();
    for (path, how) in mounts {
        let name = path.to_string_lossy();
        let words: &[&str] = match how {
            "hide" if path.is_dir() => &["--perms", "000", "--tmpfs", &name, "--remount-ro", &name],
            "hide" => &["--ro-bind", "/dev/null", &name],
            "--tmpfs" => &[how, &name],
            _ => &[how, &name, &name],
        };
        args.extend(words.iter().map(|word| (*word).to_owned()));
    }
    if !rules.network {
        args.push("--unshare-net".to_owned());
    }
    if !writes {
        // Private to the sandbox, and gone with it.
        args.extend(["--setenv", "TMPDIR", "/dev/shm"].map(str::to_owned));
    }
    args.push("--".to_owned());
    Ok(launch.in_folder(&settings.cwd).under(&require("bwrap", "bubblewrap", "this agent")?, args))
}

/// The `.git` of each writable folder, and for a worktree the repository that it points to. Git's config names
/// programs, and both Spine and the user run git outside the sandbox.
pub fn git_folders(settings: &Settings) -> Vec<PathBuf> {
    let own = [&settings.cwd].into_iter().chain(&settings.add_dirs).map(|folder| folder.join(".git"));
    let mut folders: Vec<PathBuf> = own.filter(|path| path.exists()).collect();
    let link = settings.cwd.ancestors().map(|folder| folder.join(".git")).find(|path| path.exists());
    let shared = link.and_then(|link| {
        let target = link.parent()?.join(fs::read_to_string(&link).ok()?.strip_prefix("gitdir:")?.trim());
        let common = fs::read_to_string(target.join("commondir")).unwrap_or_default();
        target.join(common.trim()).canonicalize().ok()
    });
    folders.extend(shared);
    folders
}
