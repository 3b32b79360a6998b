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
    /// Where it keeps its own files, under the user's home, if Spine's sandbox must let it.
    pub state_dir: Option<&'static str>,
    /// Where its native package has a copy of bubblewrap.
    pub bubblewrap: Option<&'static str>,
}

pub const CODEX: Package = Package {
    name: "codex",
    title: "Codex",
    driver: DriverKind::Codex,
    npm: "@openai/codex",
    version: "0.177.3",
    megabytes: 420,
    args: &[],
    state_dir: None,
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
    state_dir: None,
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
    state_dir: Some(".gemini"),
    bubblewrap: None,
};

pub const PACKAGES: &[&Package] = &[&CODEX, &CLAUDE, &GEMINI];

impl Package {
    pub fn named(name: &str) -> Option<&'static Self> {
        PACKAGES.iter().copied().find(|package| package.name == name)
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
        let places = children(scope).flat_map(|package| {
            children(package.join("vendor")).map(|target| target.join("bin")).chain([package])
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
