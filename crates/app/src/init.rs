//! `spine init`: proposes a project's table, and adds it to the config.

use std::{
    env,
    fs::{self, File},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use spine_core::{Context, Error, Result, text::listed};
use spine_runner::ProjectConfig;
use spine_verify::detect::{ENVIRONMENT_FILES, Proposal, propose};
use spine_workspace::Repository;

use crate::config::Config;

pub struct NewProject {
    pub name: String,
    /// The tools that were recognised.
    pub kinds: Vec<&'static str>,
    pub config: ProjectConfig,
}

/// The project of the config's that has this folder.
pub fn existing<'a>(config: &'a Config, folder: &Path) -> Option<&'a str> {
    let found = config
        .projects
        .iter()
        .find(|(_, project)| project.path.canonicalize().is_ok_and(|path| path == folder));
    found.map(|(name, _)| name.as_str())
}

impl NewProject {
    /// For the nearest folder from `here` up to its repository's root that has a project's files. `checks` and `setup`
    /// take the place of those that it would propose.
    pub fn find(
        config: &Config,
        here: &Path,
        name: Option<String>,
        checks: Vec<String>,
        setup: Vec<String>,
    ) -> Result<Self> {
        let repository = Repository::required(here, "`spine init`")?;
        // A workspace's members share the root's lock file and its set-up, so the root comes first.
        let folders = [repository.top.as_path()]
            .into_iter()
            .chain(here.ancestors().take_while(|folder| *folder != repository.top));
        let found = folders
            .map(|folder| (folder, propose(folder, &[])))
            .find(|(_, proposal)| *proposal != Proposal::default());
        let (path, proposal) = found.unwrap_or((&repository.top, Proposal::default()));
        let or = |given: Vec<String>, proposed| if given.is_empty() { proposed } else { given };
        let (checks, setup) = (or(checks, proposal.checks), or(setup, proposal.setup));
        if checks.is_empty() && existing(config, path).is_none() {
            let seen = match &proposal.kinds[..] {
                [] => "no uv, pip, npm, pnpm, cargo or Go project".to_owned(),
                kinds => format!("a project for {}, with no test command,", listed(kinds.iter().copied())),
            };
            return Err(Error::new(format!("there is {seen} in {}", path.display()))
                .hint("Name its commands: spine init --check CMD [--setup CMD]"));
        }
        let mut copy = Vec::new();
        for file in ENVIRONMENT_FILES.iter().filter(|file| path.join(file).is_file()) {
            if repository.ignores(&path.join(file))? {
                copy.push(PathBuf::from(file));
            }
        }
        let name = match name {
            Some(name) if config.projects.contains_key(&name) && existing(config, path) != Some(&name) => {
                return Err(Error::new(format!("another project is named `{name}`"))
                    .hint("Choose another with --name."));
            }
            Some(name) => name,
            None => free_name(config, path),
        };
        let config = ProjectConfig { path: path.to_owned(), checks, setup, copy, ..ProjectConfig::default() };
        config.check().map(|()| Self { name, kinds: proposal.kinds, config })
    }

    /// As TOML.
    pub fn table(&self) -> String {
        let ProjectConfig { path, checks, setup, copy, .. } = &self.config;
        let in_home =
            env::home_dir().and_then(|home| Some(Path::new("~").join(path.strip_prefix(home).ok()?)));
        let copy = copy.iter().map(|path| path.display().to_string()).collect();
        let is_bare =
            !self.name.is_empty() && self.name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let quoted = |text: &str| serde_json::json!(text).to_string();
        let name = if is_bare { self.name.clone() } else { quoted(&self.name) };
        let mut table = format!(
            "[projects.{name}]\npath = {}\n",
            quoted(&in_home.as_ref().unwrap_or(path).to_string_lossy())
        );
        for (key, values) in [("setup", setup), ("checks", checks), ("copy", &copy)] {
            if !values.is_empty() {
                table += &format!(
                    "{key} = [{}]\n",
                    Vec::from_iter(values.iter().map(|value| quoted(value))).join(", ")
                );
            }
        }
        table
    }

    /// Adds its table to the end of the file, and changes no byte before that.
    pub fn add_to(&self, file: &Path) -> Result<()> {
        let unwritable = format!("cannot write to {}", file.display());
        let mut config =
            File::options().append(true).create(true).mode(0o600).open(file).context(&unwritable)?;
        config.lock().context(&unwritable)?;
        let old = fs::read(file).context(&unwritable)?;
        let gap = match old.last() {
            None => "",
            Some(b'\n') => "\n",
            Some(_) => "\n\n",
        };
        let mut added = format!("{gap}{}", self.table());
        if old.ends_with(b"\r\n") {
            added = added.replace('\n', "\r\n");
        }
        // The file may have changed during the trial, or have a form that a table cannot be added to.
        let whole =
            String::from_utf8([&old, added.as_bytes()].concat()).map_err(|_| Error::new("it is not UTF-8"));
        whole.and_then(|whole| Config::from_text(&whole, file)).map_err(|error| {
            Error::new(format!("the table cannot be added to {}: {}", file.display(), error.message))
                .hint("Add it yourself.")
        })?;
        config.write_all(added.as_bytes()).and_then(|()| config.sync_all()).context(&unwritable)
    }
}

fn free_name(config: &Config, folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let stem: String = name.chars().map(|c| if c.is_alphanumeric() || c == '_' { c } else { '-' }).collect();
    let mut names = (1..).map(|number| if number == 1 { stem.clone() } else { format!("{stem}-{number}") });
    names.find(|name| !config.projects.contains_key(name)).unwrap_or_default()
}
