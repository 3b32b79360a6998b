//! Finds Spine's folders and reads `config.toml`. Nothing is read from the repository being worked on.

use std::{collections::BTreeMap, env, fs, io, path::Path, path::PathBuf};

use etcetera::BaseStrategy;
use serde::Deserialize;
use spine_agents::AgentConfig;
use spine_core::{
    Context, Error, Result,
    text::{decode, listed, nearest},
};
use spine_ledger::{Budgets, Overrides, PricingConfig};
use spine_runner::{Home, Host, Policy, WorkerConfig};
use spine_timeline::Access;

/// What a web page or a word processor puts in place of spaces and quotes.
const PASTED: [char; 5] = ['\u{a0}', '“', '”', '‘', '’'];

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    pub agents: BTreeMap<String, AgentConfig>,
    pub cycles: Policy,
    pub worker: WorkerConfig,
    pub prices: Overrides,
    pub budgets: Budgets,
    pub server: crate::serve::Settings,
    pub audit: spine_audit::Config,
    pub wiki: spine_wiki::Config,
    pub telegram: BTreeMap<String, spine_telegram::BotConfig>,
    pub schedules: BTreeMap<String, spine_runner::schedule::Schedule>,
    pub fleet: spine_digest::FleetConfig,
    pub digest: spine_digest::DigestConfig,
}

pub fn home() -> Result<Home> {
    let variable = |name: &str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let home = match variable("SPINE_HOME") {
        Some(folder) => Home::at(&folder),
        None => {
            let usual = etcetera::choose_base_strategy().map_err(|_| {
                Error::new("there is no home folder to keep Spine's files in").hint("Set SPINE_HOME.")
            })?;
            let config_file = usual.config_dir().join("spine/config.toml");
            Home { config_file, data: usual.data_dir().join("spine"), cache: usual.cache_dir().join("spine") }
        }
    };
    Ok(Home { cache: variable("SPINE_CACHE_DIR").unwrap_or(home.cache), ..home })
}

/// Opens the user's Spine, and closes any cycle whose runner has died.
pub fn open() -> Result<Host> {
    let mut host = open_at(home()?)?;
    host.ledger.tell_of_long_counts(crate::view::progress::counting());
    if let Err(error) = host.recover() {
        crate::output::warning(&format!("work that a dead process left could not be picked up: {error}"));
    }
    Ok(host)
}

/// For stopping a cycle, which a typo in the config must not prevent.
pub fn open_without_config() -> Result<Host> {
    Host::open_with(home()?, BTreeMap::new(), PricingConfig::default(), &access())
}

pub fn access() -> Access {
    Access::from_variables(|name| env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
}

pub fn open_at(home: Home) -> Result<Host> {
    open_with(home, &access())
}

pub fn open_with(home: Home, access: &Access) -> Result<Host> {
    let config = Config::load(&home.config_file)?;
    spine_agents::withhold(
        config
            .audit
            .secret_variables()
            .chain(config.telegram.values().flat_map(|bot| bot.secret_variables())),
    );
    let pricing = PricingConfig { prices: config.prices, budgets: config.budgets };
    let host = Host::open_with(home, config.agents, pricing, access)?.named(config.worker.name);
    Ok(Host { policy: config.cycles, ..host })
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let bytes = match fs::read(path) {
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(Self::default());
            }
            read => read.context(format_args!("cannot read {}", path.display()))?,
        };
        let config = decode(&bytes).and_then(|text| Self::parse(&text));
        let in_file = |error: Error| error.about(path.display());
        let mut config = config.map_err(in_file)?;
        let folder =
            std::path::absolute(path.parent().unwrap_or(path)).context("cannot find the config's folder")?;
        config.audit.locate(|path| locate(path, &folder));
        config.wiki.root = config.wiki.root.map(|root| locate(&root, &folder));
        for agent in config.agents.values_mut() {
            // Relative to the current folder, it could be a program that a repository supplies.
            if let Some(program) =
                agent.command.iter_mut().flatten().next().filter(|program| program.contains('/'))
            {
                *program = locate(Path::new(program), &folder).to_string_lossy().into_owned();
            }
            for path in
                agent.cwd.iter_mut().chain(&mut agent.add_dirs).chain(agent.state_dirs.iter_mut().flatten())
            {
                *path = locate(path, &folder);
            }
        }
        config.worker.folders.iter_mut().for_each(|path| *path = locate(path, &folder));
        crate::routine::settings::finish(&mut config, |path| locate(path, &folder)).map_err(in_file)?;
        for (name, agent) in &config.agents {
            let known = |other: &String| {
                config.agents.contains_key(other) || spine_agents::install::Package::named(other).is_some()
            };
            if let Some(other) = agent.delegate.iter().find(|other| !known(other)) {
                return Err(Error::new(format!(
                    "{}: `{name}` delegates to `{other}`, which is no agent",
                    path.display()
                ))
                .hint("`spine agents` lists them."));
            }
        }
        Ok(config)
    }

    fn parse(text: &str) -> Result<Self> {
        toml::from_str(text).map_err(|cause| {
            let start = cause.span().map_or(0, |span| span.start);
            let line = 1 + text.bytes().take(start).filter(|byte| *byte == b'\n').count();
            let message = cause.message().trim();
            // The line itself is not quoted, since it may hold a key.
            match message
                .strip_prefix("unknown field")
                .map(|rest| rest.split('`').skip(1).step_by(2).collect::<Vec<_>>())
                .as_deref()
            {
                Some([key, valid @ ..]) => {
                    let error = Error::new(format!("line {line}: unknown key `{key}`"));
                    let guess =
                        nearest(key, valid.iter().copied()).map(|guess| format!("Did you mean `{guess}`? "));
                    error.hint(format!(
                        "{}The keys here are {}.",
                        guess.unwrap_or_default(),
                        listed(valid.iter().copied())
                    ))
                }
                _ if message.ends_with("expected a sequence") => {
                    Error::new(format!("line {line}: {message}"))
                        .hint("Write a list, in brackets: [\"one\", \"two\"].")
                }
                _ if message.starts_with("missing field") => {
                    Error::new(format!("line {line}: {message}")).hint("Add that key to this table.")
                }
                _ if message.starts_with("invalid type: string") && message.ends_with("64") => {
                    Error::new(format!("line {line}: it must be a number, with no quotes"))
                }
                _ if text.lines().nth(line - 1).is_some_and(|line| line.contains(PASTED)) => {
                    Error::new(format!("line {line}: {message}")).hint(
                        "It has a curly quote or a no-break space, as text copied from a page may. \
                         Type it again.",
                    )
                }
                _ if message.contains("nonzero") => {
                    Error::new(format!("line {line}: it must be a whole number of 1 or more"))
                }
                _ if message.contains("is not ") || message.starts_with("invalid type: string") => {
                    Error::new(format!("line {line}: {message}"))
                }
                _ => Error::new(format!("line {line}: {message}"))
                    .hint("Correct that line. The file is TOML, in which text needs quotes."),
            }
        })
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
            let error = Config::parse(text).unwrap_err().to_string();
            assert!(error.starts_with(start) && error.contains(fix), "{error}");
        }
    }
}
