//! A named agent: its configuration, and the program behind it.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use spine_core::{DriverKind, Error, Result, Sandbox, text::last_line};

use crate::{Driver, Job, Launch, Login, codex, install::Package, wire::Protocol};

/// One `[agents.NAME]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AgentConfig {
    pub driver: Option<DriverKind>,
    pub command: Option<Vec<String>>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub sandbox: Option<Sandbox>,
    /// Added to the inherited environment.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

/// An agent whose program was found.
#[derive(Clone, Debug)]
pub struct Agent {
    pub name: String,
    pub driver: DriverKind,
    pub program: PathBuf,
    pub config: AgentConfig,
    /// Spine's cache, which holds installed agents and their schemas.
    pub cache: PathBuf,
}

impl Agent {
    /// Finds the program: the configured `command`, or else the usual name on `PATH`, or else Spine's own copy.
    pub fn locate(name: &str, config: AgentConfig, cache: &Path) -> Result<Self> {
        let package = Package::named(name);
        let driver = config.driver.or(package.map(|package| package.driver)).ok_or_else(|| {
            Error::new(format!("the agent `{name}` has no driver"))
                .hint(format!("Add `driver = \"codex\"` under [agents.{name}] in the config."))
        })?;
        let path = config.env.get("PATH").map(Into::into).or_else(|| env::var_os("PATH"));
        let find = |program: &str| {
            which::which_in(program, path.as_ref(), env::current_dir().unwrap_or_default()).ok()
        };
        let program = match config.command.as_deref() {
            Some([program, ..]) => find(program).ok_or_else(|| {
                Error::new(format!(
                    "the program of agent `{name}`, {program}, was not found or is not executable"
                ))
                .hint(format!("Correct `command` under [agents.{name}] in the config."))
            })?,
            Some([]) | None => {
                let package = package.or(Package::named(driver.as_str())).ok_or_else(|| {
                    Error::new(format!("the agent `{name}` has no command")).hint(format!(
                        "Add `command = [\"PROGRAM\", …]` under [agents.{name}] in the config."
                    ))
                })?;
                find(package.name).or_else(|| package.installed(cache)).ok_or_else(|| {
                    Error::new(format!(
                        "{} is not installed: there is no `{}` on PATH",
                        package.title, package.name
                    ))
                    .hint(format!(
                        "Run `spine agents install {}`, or set `command` under [agents.{name}].",
                        package.name
                    ))
                })?
            }
        };
        Ok(Self { name: name.to_owned(), driver, program, config, cache: cache.to_owned() })
    }

    /// The agent's command line, followed by `args`.
    pub fn launch<S: Into<String>>(&self, args: impl IntoIterator<Item = S>) -> Launch {
        let own = self.config.command.iter().flatten().skip(1).cloned();
        let mut launch = Launch::new(&self.program, own.chain(args.into_iter().map(Into::into)));
        launch.env = self.config.env.clone();
        launch
    }

    /// A driver for one run of the agent's process. It refuses a job that the agent would not honour.
    pub fn drive(&self, job: Job) -> Result<Box<dyn Driver>> {
        match self.driver {
            DriverKind::Codex => Ok(Box::new(codex::Codex::new(self.clone(), job)?)),
            other => Err(Error::new(format!("this version has no `{other}` driver"))),
        }
    }

    pub fn version(&self) -> Result<String> {
        let printed = self.launch(["--version"]).run()?.success()?;
        let number = printed.split_whitespace().find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        Ok(number.unwrap_or(last_line(&printed)).to_owned())
    }

    /// The messages that the installed program accepts.
    pub fn protocol(&self) -> Result<Protocol> {
        match self.driver {
            DriverKind::Codex => codex::protocol(self, Some(&self.version()?)),
            other => Err(Error::new(format!("this version has no `{other}` driver"))),
        }
    }

    /// Whether the agent's own log-in is what opens `provider`.
    pub fn logs_in_to(&self, provider: &str) -> bool {
        self.driver != DriverKind::Codex || provider == "openai"
    }

    pub fn login(&self) -> Result<Login> {
        match self.driver {
            DriverKind::Codex => codex::login(self),
            other => Err(Error::new(format!("this version has no `{other}` driver"))),
        }
    }
}
