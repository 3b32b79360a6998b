//! Installs the pinned agents from npm into Spine's cache.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::Duration,
};

use spine_core::{Context, DriverKind, Error, Result};
use spine_process::Launch;

const PATIENCE: Duration = Duration::from_secs(20 * 60);

/// An agent release that Spine is tested against.
#[derive(Debug)]
pub struct Package {
    /// The agent's name, which is also its program's.
    pub name: &'static str,
    pub title: &'static str,
    pub driver: DriverKind,
    pub npm: &'static str,
    pub version: &'static str,
    /// Roughly what it takes on disk, for a progress bar.
    pub megabytes: u64,
    /// What makes the program speak its driver's protocol, where the driver does not know.
    pub args: &'static [&'static str],
    /// Where it keeps its own files, if Spine's sandbox must let it.
    pub state: &'static [StateFolder],
    /// Where its native package has a copy of bubblewrap.
    pub bubblewrap: Option<&'static str>,
}

/// One of an agent's own folders. What it holds is read-only in the sandbox, but for the entries named here.
#[derive(Debug)]
pub struct StateFolder {
    /// The variable that names the folder which it is in, and that folder's usual place under the user's home.
    pub base: (&'static str, &'static str),
    pub name: &'static str,
    /// Folders of sessions, which are made if they are missing. The empty name stands for the whole folder.
    pub sessions: &'static [&'static str],
    pub logins: &'static [&'static str],
    /// How the names begin of what it must write and can do without. It gets throwaway ones.
    pub rebuilt: &'static [&'static str],
}

impl StateFolder {
    const fn new(base: (&'static str, &'static str), name: &'static str) -> Self {
        Self { base, name, sessions: &[], logins: &[], rebuilt: &[] }
    }
}

const XDG_CACHE: (&str, &str) = ("XDG_CACHE_HOME", ".cache");

pub const CODEX: Package = Package {
    name: "codex",
    title: "Codex",
    driver: DriverKind::Codex,
    npm: "@openai/codex",
    version: "0.177.3",
    megabytes: 420,
    args: &[],
    state: &[],
    bubblewrap: Some("codex-resources/bwrap"),
};

pub const CLAUDE: Package = Package {
    name: "claude",
    title: "Claude Code",
    driver: DriverKind::Claude,
    npm: "@anthropic-ai/claude-code",
    version: "2.1.358",
    megabytes: 330,
    args: &[],
    state: &[],
    bubblewrap: None,
};

pub const GEMINI: Package = Package {
    name: "gemini",
    title: "Gemini CLI",
    driver: DriverKind::Acp,
    npm: "@google/gemini-cli",
    version: "0.72.0",
    megabytes: 100,
    args: &["--acp"],
    state: &[StateFolder {
        sessions: &["history", "tmp"],
        logins: &["oauth_creds.json"],
        // It replaces this by renaming, which a mount would prevent.
        rebuilt: &["projects.json"],
        ..StateFolder::new(("GEMINI_CLI_HOME", ""), ".gemini")
    }],
    bubblewrap: None,
};

pub const OPENCODE: Package = Package {
    name: "opencode",
    title: "OpenCode",
    driver: DriverKind::Acp,
    npm: "opencode-ai",
    version: "1.19.5",
    megabytes: 410,
    args: &["acp"],
    state: &[
        // Its store's companion files come and go, so no part of this folder can be mounted alone.
        StateFolder { sessions: &[""], ..StateFolder::new(("XDG_DATA_HOME", ".local/share"), "opencode") },
        StateFolder {
            rebuilt: &["locks"],
            ..StateFolder::new(("XDG_STATE_HOME", ".local/state"), "opencode")
        },
        StateFolder::new(("XDG_CONFIG_HOME", ".config"), "opencode"),
        StateFolder::new(XDG_CACHE, "opencode"),
    ],
    bubblewrap: None,
};

pub const QWEN: Package = Package {
    name: "qwen",
    title: "Qwen Code",
    driver: DriverKind::Acp,
    npm: "@qwen-code/qwen-code",
    version: "0.24.4",
    megabytes: 150,
    // Otherwise a model of its own decides what needs approval.
    args: &["--acp", "--approval-mode", "default"],
    state: &[StateFolder {
        sessions: &["projects", "tmp"],
        logins: &["oauth_creds.json"],
        rebuilt: &["debug", "extension-store", "sessions", "usage"],
        ..StateFolder::new(("QWEN_HOME", ".qwen"), "")
    }],
    bubblewrap: None,
};

pub const COPILOT: Package = Package {
    name: "copilot",
    title: "Copilot CLI",
    driver: DriverKind::Acp,
    npm: "@github/copilot",
    version: "1.0.102",
    megabytes: 190,
    args: &["--acp"],
    state: &[
        StateFolder {
            sessions: &["session-state"],
            rebuilt: &["logs", "session-store.db", "settings.json.lock"],
            ..StateFolder::new(("COPILOT_HOME", ".copilot"), "")
        },
        StateFolder::new(XDG_CACHE, "copilot"),
    ],
    bubblewrap: None,
};

/// These are listed as agents on every machine.
pub const PACKAGES: &[&Package] = &[&CODEX, &CLAUDE, &GEMINI];
/// These are listed once they are installed.
pub const MORE_PACKAGES: &[&Package] = &[&OPENCODE, &QWEN, &COPILOT];

impl Package {
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().find(|package| package.name == name)
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        PACKAGES.iter().chain(MORE_PACKAGES).copied()
    }

    /// On `PATH`, or in Spine's cache.
    pub fn is_present(&self, cache: &Path) -> bool {
        which::which(self.name).is_ok() || self.installed(cache).is_some()
    }

    fn folder(&self, cache: &Path) -> PathBuf {
        cache.join("agents").join(format!("{}-{}", self.name, self.version))
    }

    /// Where an install is built. It moves into place only when whole.
    pub fn staging(&self, cache: &Path) -> PathBuf {
        self.folder(cache).with_added_extension("partial")
    }

    pub fn installed(&self, cache: &Path) -> Option<PathBuf> {
        self.program_in(&self.folder(cache))
    }

    /// The native program in the package that npm chose for this platform, or else the script that needs Node.
    fn program_in(&self, folder: &Path) -> Option<PathBuf> {
        let children =
            |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let scope = folder.join("node_modules").join(self.npm).parent()?.to_owned();
        // Where npm brings several builds, this order puts first the one that asks least of the processor.
        let mut packages = Vec::from_iter(children(scope));
        packages.sort_by_key(|package| {
            (package.to_string_lossy().ends_with("-musl"), std::cmp::Reverse(package.clone()))
        });
        let places = packages.into_iter().flat_map(|package| {
            children(package.join("vendor"))
                .map(|target| target.join("bin"))
                .chain([package.join("bin"), package])
        });
        let scripts = Some(folder.join("node_modules/.bin")).filter(|_| self.driver == DriverKind::Acp);
        places.chain(scripts).map(|place| place.join(self.name)).find(|program| program.is_file())
    }

    /// Returns the program, installing it first if need be. Several processes may call this at once.
    pub fn install(&self, cache: &Path) -> Result<PathBuf> {
        let (folder, staging) = (self.folder(cache), self.staging(cache));
        let cannot_write = format!("cannot install into {}", folder.display());
        fs::create_dir_all(cache.join("agents")).context(&cannot_write)?;
        let lock = File::create(folder.with_added_extension("lock")).context(&cannot_write)?;
        lock.lock().context(&cannot_write)?;
        if let Some(program) = self.installed(cache) {
            return Ok(program);
        }
        let npm = which::which("npm").map_err(|_| {
            Error::new(format!("installing {} needs npm, and there is none on PATH", self.title))
                .hint("Install Node.js 20 or later, which comes with npm.")
        })?;
        for leftover in [&folder, &staging].into_iter().filter(|path| path.exists()) {
            fs::remove_dir_all(leftover).context(&cannot_write)?;
        }
        fs::create_dir(&staging).context(&cannot_write)?;
        let (prefix, wanted) = (staging.to_string_lossy(), format!("{}@{}", self.npm, self.version));
        let flags =
            ["--ignore-scripts", "--include=optional", "--no-audit", "--no-fund", "--no-update-notifier"];
        let args = ["install", "--prefix", &prefix, &wanted].into_iter().chain(flags);
        let ran = Launch::new(npm, args).in_folder(&staging).run_within(PATIENCE, &[])?;
        ran.success()
            .map_err(|error| error.hint("Check that npm can reach its registry, then try again."))?;
        fs::rename(&staging, &folder).context(&cannot_write)?;
        self.installed(cache).ok_or_else(|| {
            Error::new(format!("npm installed {wanted} without a program for this platform")).hint(
                "Try again, in case a download failed. Otherwise install it yourself and put it on PATH.",
            )
        })
    }
}
