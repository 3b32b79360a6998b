//! The file's tables, with their paths made absolute and their references checked.

use std::{
    collections::BTreeMap,
    env, fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use spine_agents::{AgentConfig, install::Package};
use spine_core::{
    Context, Error, Result, Time,
    kinds::Destination,
    text::{decode, not_one_of},
};
use spine_digest::{DigestConfig, FleetConfig, Setup};
use spine_dispatch::{WorkerConfig, schedule::Schedule};
use spine_ledger::{Budgets, Overrides};
use spine_runner::{CyclesConfig, ProjectConfig};

use super::{bot::BotConfig, server::ServerConfig, syntax};

/// Where the pages are, if nothing says otherwise.
pub const USUAL_URL: &str = "http://127.0.0.1:7420";

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    pub agents: BTreeMap<String, AgentConfig>,
    pub projects: BTreeMap<String, ProjectConfig>,
    pub cycles: CyclesConfig,
    pub worker: WorkerConfig,
    pub prices: Overrides,
    pub budgets: Budgets,
    pub server: ServerConfig,
    pub audit: spine_audit::Config,
    pub wiki: spine_wiki::Config,
    pub telegram: BTreeMap<String, BotConfig>,
    pub schedules: BTreeMap<String, Schedule>,
    pub fleet: FleetConfig,
    pub digest: DigestConfig,
    /// `None` if there is no file.
    #[serde(skip)]
    pub(crate) version: Option<FileVersion>,
}

/// Differs after any edit of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileVersion {
    pub saved: Time,
    pub bytes: u64,
    inode: u64,
}

impl FileVersion {
    pub fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        Some(Self { saved: file.modified().ok()?.into(), bytes: file.len(), inode: file.ino() })
    }
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        // Taken first, so that an edit during the read is seen as one.
        let version = FileVersion::of(path);
        let bytes = match fs::read(path) {
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(Self::default());
            }
            read => read.context(format_args!("cannot read {}", path.display()))?,
        };
        let config = decode(&bytes).and_then(|text| Self::from_text(&text, path));
        config.map(|config| Self { version, ..config }).map_err(|error| error.about(path.display()))
    }

    /// What the file at `path` would mean if it held `text`.
    pub(crate) fn from_text(text: &str, path: &Path) -> Result<Self> {
        let folder =
            std::path::absolute(path.parent().unwrap_or(path)).context("cannot find the config's folder")?;
        let mut config: Self = syntax::parse(text)?;
        config.make_paths_absolute(&folder);
        config.check_references().map(|()| config)
    }

    /// Variables that must reach no agent.
    pub(crate) fn secret_variables(&self) -> impl Iterator<Item = String> {
        let forges =
            self.projects.values().filter_map(|project| Some(project.forge.as_ref()?.token_env.clone()));
        self.audit
            .secret_variables()
            .chain(forges)
            .chain(self.telegram.values().flat_map(BotConfig::secret_variables))
    }

    /// What the roster and digests need. `url` is where the pages are, unless the config says.
    pub fn digest_setup(&self, url: &str) -> Setup {
        let first_bot = self.telegram.keys().next().map(|bot| Destination { bot: bot.clone(), place: None });
        Setup {
            fleet: self.fleet.clone(),
            digest: self.digest.clone(),
            schedules: self.schedules.clone(),
            saved: self.version.map_or_else(spine_timeline::now, |version| version.saved),
            notify: self.fleet.notify.clone().or(first_bot),
            url: self.server.url.as_ref().map_or(url, |url| &url.0).to_owned(),
        }
    }

    /// Refuses a destination that no bot would send to.
    pub fn check_destination(&self, to: Option<&Destination>) -> Result<()> {
        let Some(to) = to else { return Ok(()) };
        let Some(bot) = self.telegram.get(&to.bot) else {
            let names: Vec<&str> = self.telegram.keys().map(String::as_str).collect();
            let message = if names.is_empty() {
                format!("there is no bot `{}`", to.bot)
            } else {
                not_one_of(&to.bot, &names).message
            };
            return Err(Error::new(message).hint("A bot is a [telegram.NAME] table in the config."));
        };
        match to.place {
            Some(place) if !bot.chats.contains(&place.chat) => {
                Err(Error::new(format!("{} is not among the `chats` of `{}`", place.chat, to.bot)))
            }
            None if bot.chats.is_empty() => Err(Error::new(format!("the bot `{}` has no `chats`", to.bot))
                .hint("`spine telegram setup` shows their ids.")),
            _ => Ok(()),
        }
    }

    fn make_paths_absolute(&mut self, folder: &Path) {
        let (mut paths, mut texts): (Vec<&mut PathBuf>, Vec<&mut String>) = Default::default();
        // Relative to the current folder, it could be a program that a repository supplies.
        let is_path = |program: &&mut String| program.contains('/');
        for agent in self.agents.values_mut() {
            texts.extend(agent.command.iter_mut().flatten().next().filter(is_path));
            paths.extend(agent.cwd.iter_mut().chain(&mut agent.add_dirs));
            paths.extend(agent.state_dirs.iter_mut().flatten());
        }
        for project in self.projects.values_mut().filter(|project| !project.path.as_os_str().is_empty()) {
            paths.extend(
                [&mut project.path].into_iter().chain(&mut project.add_dirs).chain(&mut project.hidden_files),
            );
        }
        for bot in self.telegram.values_mut() {
            paths.extend(&mut bot.cwd);
            texts.extend(bot.transcribe.as_mut().and_then(|how| how.command.first_mut()).filter(is_path));
        }
        for schedule in self.schedules.values_mut() {
            paths.extend(&mut schedule.cwd);
            texts.extend(schedule.to.as_mut().filter(|to| !to.contains("://")));
        }
        for path in paths.into_iter().chain(&mut self.worker.folders).chain(&mut self.wiki.root) {
            *path = locate(path, folder);
        }
        for text in texts {
            *text = locate(Path::new(text), folder).to_string_lossy().into_owned();
        }
        self.audit.locate(|path| locate(path, folder));
    }

    fn check_references(&self) -> Result<()> {
        let built_in = Package::all().map(|package| package.name);
        let agents: Vec<&str> = self.agents.keys().map(String::as_str).chain(built_in).collect();
        let agent = |name: Option<&str>| match name {
            Some(name) if !agents.contains(&name) => Err(not_one_of(name, &agents)),
            _ => Ok(()),
        };
        let under = |table: &str, checked: Result<()>| {
            checked.map_err(|error| error.about(format_args!("[{table}]")))
        };
        for (name, project) in &self.projects {
            let twin = self.projects.iter().find(|(other, same)| *other < name && same.path == project.path);
            let alone = twin.map_or(Ok(()), |(other, _)| {
                Err(Error::new(format!("[projects.{other}] has the same `path`")))
            });
            under(
                &format!("projects.{name}"),
                project.check().and(alone).and_then(|()| {
                    project
                        .agent
                        .iter()
                        .chain(&project.fallback)
                        .chain(&project.plan_with)
                        .chain(&project.review_with)
                        .try_for_each(|name| agent(Some(name)))
                }),
            )?;
        }
        for (name, bot) in &self.telegram {
            under(&format!("telegram.{name}"), bot.check().and(agent(Some(&bot.agent))))?;
        }
        for (name, schedule) in &self.schedules {
            // A worker's agents are in its own config.
            let local = if schedule.on.is_none() { schedule.agent() } else { None };
            let checked =
                schedule.check().and(agent(local)).and(self.check_destination(schedule.notify.as_ref()));
            under(&format!("schedules.{name}"), checked)?;
        }
        under("fleet", self.check_destination(self.fleet.notify.as_ref()))?;
        under("digest", agent(self.digest.narrator.as_deref()))?;
        for (name, config) in &self.agents {
            under(
                &format!("agents.{name}"),
                config.fallback.iter().try_for_each(|other| agent(Some(other))),
            )?;
            if let Some(other) = config.delegate.iter().find(|other| !agents.contains(&other.as_str())) {
                return Err(Error::new(format!("`{name}` delegates to `{other}`, which is no agent"))
                    .hint("`spine agents` lists them."));
            }
        }
        Ok(())
    }
}

/// A path from the config: `~` is the user's home, and a relative one starts at the config's folder.
fn locate(path: &Path, folder: &Path) -> PathBuf {
    match path.strip_prefix("~").ok().zip(env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => folder.join(path),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_names_its_line_and_the_fix() {
        let cases = [
            ("[agents.a]\r\n\r\nmodle = 'x'", "line 3: unknown key `modle`", "Did you mean `model`?"),
            ("[agent.a]", "line 1: unknown key `agent`", "Did you mean `agents`?"),
            (
                "[agents.a]\nsandbox = 'readonly'",
                "line 2: `readonly` is not one of",
                "did you mean `read-only`?",
            ),
            ("[agents.a]\ncommand = 'codex'", "line 2:", "Write a list"),
            ("[schedules.a]\nprompt = 'x'", "line 1: missing field `cron`", "Add"),
            ("[telegram.a]\nchats = ['-100']", "line 2:", "with no quotes"),
            ("[agents.a]\nmodel\u{a0}= 'x'", "line 2:", "no-break space"),
            ("[agents.a]\nmodel = gpt", "line 2:", "text needs quotes"),
        ];
        for (text, start, fix) in cases {
            let error = syntax::parse::<Config>(text).unwrap_err().to_string();
            assert!(error.starts_with(start) && error.contains(fix), "{error}");
        }
    }
}
