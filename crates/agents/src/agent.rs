//! A named agent: its configuration, and the program behind it.

use std::{
    collections::BTreeMap,
    env,
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use spine_core::{Approvals, DriverKind, Error, Result, Sandbox, Usd, text::last_line, time::Limit};
use spine_process::Launch;

use crate::install::{Package, StateFolder};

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
    /// Added to the agent's own system prompt.
    pub instructions: Option<String>,
    /// The folder that it works in, unless a task names another.
    pub cwd: Option<PathBuf>,
    pub approvals: Option<Approvals>,
    pub network: Option<bool>,
    #[serde(default)]
    pub add_dirs: Vec<PathBuf>,
    /// Run on every cycle, before a task's own.
    #[serde(default)]
    pub checks: Vec<String>,
    pub timeout: Option<Limit>,
    pub idle_timeout: Option<Limit>,
    pub budget: Option<Usd>,
    pub wait_for_provider: Option<Limit>,
    /// The agents that take over its tasks when its provider fails it.
    #[serde(default)]
    pub fallback: Vec<String>,
    /// How many of its cycles may run at once on this host.
    pub max_running: Option<NonZeroUsize>,
    /// If it does nothing for this long, it is reported as silent.
    pub expect_every: Option<Limit>,
    /// The agents that it may hand tasks to.
    #[serde(default)]
    pub delegate: Vec<String>,
    /// Whether it may merge its children's work through Spine's MCP server.
    #[serde(default)]
    pub may_merge: bool,
    /// Commands and URLs that get the receipt of each of its cycles.
    #[serde(default)]
    pub on_finish: Vec<String>,
    /// Where it keeps its own files. An ACP agent may write there at every sandbox level.
    pub state_dirs: Option<Vec<PathBuf>>,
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
        let package = Package::named(name)
            .filter(|package| config.driver.is_none_or(|driver| driver == package.driver));
        let driver = config.driver.or(package.map(|package| package.driver)).ok_or_else(|| {
            Error::new(format!("the agent `{name}` has no driver"))
                .hint(format!("Set `driver` to codex, claude or acp under [agents.{name}] in the config."))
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

    /// The package that supplies the command line, when the config gives none.
    pub(crate) fn package(&self) -> Option<&'static Package> {
        Package::named(&self.name).filter(|_| self.config.command.is_none())
    }

    /// The release of this agent that Spine is tested with, if it knows the agent.
    pub fn tested(&self) -> Option<&'static Package> {
        let words = self.config.command.iter().flatten().map(Path::new).chain([self.program.as_path()]);
        let by_program = words
            .filter_map(|word| Package::named(word.file_stem()?.to_str()?))
            .find(|package| package.driver == self.driver);
        Package::named(self.driver.as_str()).or(by_program)
    }

    pub(crate) fn variable(&self, name: &str) -> Option<PathBuf> {
        self.config.env.get(name).map(PathBuf::from).or_else(|| env::var_os(name).map(PathBuf::from))
    }

    pub(crate) fn folder_of(&self, state: &StateFolder) -> Option<PathBuf> {
        let (variable, usual) = state.base;
        let base = self
            .variable(variable)
            .filter(|base| base.is_absolute())
            .or_else(|| Some(self.variable("HOME")?.join(usual)))?;
        Some(base.join(state.name).components().collect())
    }

    /// Where the agent keeps its own files, which are no part of its work.
    pub fn state_dirs(&self) -> Vec<PathBuf> {
        let in_home = |name: &str| Some(self.variable("HOME")?.join(name));
        let usual = match self.driver {
            DriverKind::Codex => vec![self.variable("CODEX_HOME").or(in_home(".codex"))],
            DriverKind::Claude => {
                vec![self.variable("CLAUDE_CONFIG_DIR").or(in_home(".claude")), in_home(".claude.json")]
            }
            DriverKind::Acp => self
                .tested()
                .into_iter()
                .flat_map(|package| package.state)
                .map(|state| self.folder_of(state))
                .collect(),
        };
        let folders = self.config.state_dirs.clone().unwrap_or_else(|| usual.into_iter().flatten().collect());
        folders.into_iter().map(|folder| folder.canonicalize().unwrap_or(folder)).collect()
    }

    /// The copy of bubblewrap that comes with it, for a machine that has none.
    pub fn bundled_bubblewrap(&self) -> Option<PathBuf> {
        let (package, program) = (self.tested()?, self.program.canonicalize().ok()?);
        let own_folder = program.parent()?.parent()?;
        // npm puts the native package beside the launcher's, or inside it.
        let scopes = [own_folder.parent()?.to_owned(), own_folder.join("node_modules/@openai")];
        let children =
            |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let targets =
            scopes.into_iter().flat_map(children).flat_map(|native| children(native.join("vendor")));
        let file = package.bubblewrap?;
        [own_folder.to_owned()]
            .into_iter()
            .chain(targets)
            .map(|folder| folder.join(file))
            .find(|path| path.is_file())
    }

    pub fn version(&self) -> Result<String> {
        let printed = self.launch(["--version"]).run()?.success()?;
        let number = printed.split_whitespace().find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        Ok(number.unwrap_or(last_line(&printed)).to_owned())
    }

    /// Whether the agent's own log-in is what opens `provider`.
    pub fn logs_in_to(&self, provider: &str) -> bool {
        matches!(provider, "openai" | "anthropic")
    }
}
