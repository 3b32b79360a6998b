//! Ten domains of plain files. Any web server can serve them without this crate, which does not use the timeline.

pub mod check;
pub mod draft;
mod files;
mod grid;
mod history;
mod init;
mod media;
mod name;
pub mod nginx;
mod publish;
mod registers;
pub mod route;
pub mod serve;
mod settings;
mod starter;

use std::path::{Path, PathBuf};

pub use files::{MAX_FILE_BYTES, read_limited};
pub use grid::{Grid, Row, State};
pub use history::{Revised, Version};
pub use name::{Entity, Item};
pub use publish::{ASK_TO_REPLACE, Outcome, Published, Replace};
pub use registers::{Domain, Register, Voice};
use spine_core::{Context, Error, Result};
pub use starter::Accent;

use crate::settings::Settings;

/// The `[wiki]` table of Spine's config.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    pub root: Option<PathBuf>,
    /// Where the web view links to, with `{}` for a register's digit: `http://{}.localhost:7421`.
    pub url: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Wiki {
    /// Absolute.
    pub root: PathBuf,
    pub domain: Domain,
    voices: [Voice; 10],
}

impl Wiki {
    /// A folder that was made by hand opens too: its domain is read off its folders' names.
    pub fn open(root: &Path) -> Result<Self> {
        let missing = || {
            Error::new(format!("there is no wiki in {}", root.display()))
                .hint("Make one with `spine wiki init`, or name another folder with --root.")
        };
        let Settings { domain, voices } = Settings::read(root)?.ok_or_else(missing)?;
        let root = root.canonicalize().context(format_args!("cannot open {}", root.display()))?;
        Ok(Self { root, domain, voices })
    }

    /// The wiki that a folder is in.
    pub fn around(folder: &Path) -> Option<&Path> {
        folder.ancestors().find(|folder| folder.join(settings::FILE).is_file())
    }

    pub fn voice(&self, register: Register) -> &Voice {
        &self.voices[register.index()]
    }

    /// `3.foo`.
    pub fn host(&self, register: Register) -> String {
        format!("{register}.{}", self.domain)
    }

    pub fn folder(&self, register: Register) -> PathBuf {
        self.root.join(self.host(register))
    }

    /// `3.foo/Entity`, escaped for a link.
    pub fn address(&self, register: Register, item: &Item) -> String {
        format!("{}{}", self.host(register), route::link_to(item.path()))
    }

    /// From its digit, its host or its name.
    pub fn register(&self, text: &str) -> Result<Register> {
        let text = text.trim().trim_end_matches('/');
        let fits = |register: &Register| {
            let names = [register.to_string(), self.host(*register), self.voice(*register).name.clone()];
            names.iter().any(|name| name.to_lowercase() == text.to_lowercase())
        };
        Register::ALL.into_iter().find(fits).ok_or_else(|| {
            Error::new(format!("`{text}` is not a register"))
                .hint(format!("Give a digit from 0 to 9, or a name such as {}.", self.voices[0].name))
        })
    }
}
