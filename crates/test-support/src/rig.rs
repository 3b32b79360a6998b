//! A scratch machine: its own home, repository, agents and scripted model, and a cleared environment.

use std::{
    ffi::OsStr,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
    process::{Command, Stdio},
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use rustix::process::Pid;
use serde_json::{Value, json};
use spine_agents::install::PACKAGES;
use spine_mock_model::{GEMINI_SETTINGS, ScriptedModel, claude_env, codex_config, gemini_env};
use tempfile::TempDir;

use crate::{Ran, Running, eventually, pinned, programs::mock_agent, spine_program};

pub const FULL: [&str; 2] = ["--sandbox", "danger-full-access"];

/// Puts the mock agent in a sandbox, which ACP allows only with the network.
pub const CONFINED: [&str; 3] = ["--sandbox", "workspace-write", "--network"];

/// Runs a command on a machine where bubblewrap cannot start.
pub const NO_NAMESPACES: [&str; 6] = [
    "unshare",
    "-Ur",
    "sh",
    "-c",
    r#"echo 0 > /proc/sys/user/max_user_namespaces; exec setpriv --bounding-set=-all --inh-caps=-all "$@""#,
    "sh",
];

/// Not /tmp, which every workspace-write sandbox may write to.
const PARENT: &str = "/var/tmp";

/// The config of an agent with this name that is the mock agent.
pub fn mock_agent_table(name: &str) -> String {
    let program = mock_agent();
    format!("[agents.{name}]\ndriver = 'acp'\ncommand = ['{program}']\nsandbox = 'danger-full-access'\n")
}

pub struct Rig {
    pub root: PathBuf,
    pub model: ScriptedModel,
    /// Further variables for everything that it runs.
    pub variables: Vec<(&'static str, String)>,
    /// The agent of the cycles that it starts, unless their options name one.
    agent: Option<&'static str>,
    /// Variables that nothing it runs gets.
    unset: &'static [&'static str],
    _folder: TempDir,
}

impl Rig {
    /// A rig with the pinned real agents, which it installs if they are missing.
    #[expect(clippy::new_without_default, reason = "it makes folders and may install agents")]
    pub fn new() -> Self {
        Self::under(PARENT)
    }

    pub fn under(parent: &str) -> Self {
        let rig = Self::without_agents(parent);
        rig.write("home/.codex/config.toml", &codex_config(rig.model.url()));
        rig.write("home/.gemini/settings.json", GEMINI_SETTINGS);
        // First on PATH, so that no copy of this machine's own is ever found.
        for package in PACKAGES {
            symlink(pinned(package), rig.path("bin").join(package.name)).unwrap();
        }
        symlink(which::which("node").unwrap(), rig.path("bin/node")).unwrap();
        rig
    }

    /// The real agents as a new user has them: each on its default model, and logged in to a made-up subscription.
    pub fn subscribed() -> Self {
        let mut rig = Self::new();
        let (url, config) = (rig.model.url().to_owned(), rig.read("home/.codex/config.toml"));
        let plan =
            format!("chatgpt_base_url = '{url}/backend-api'\nfeatures.enable_request_compression = false");
        rig.write(
            "home/.codex/config.toml",
            &(config.replace(r#"model = "gpt-5.5""#, &plan) + "requires_openai_auth = true\n"),
        );
        let claims = json!({"exp": 4_000_000_000_u64, "https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": "acc"}});
        let token = [json!({"alg": "none"}), claims, json!("unsigned")]
            .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let tokens =
            json!({"id_token": token, "access_token": token, "refresh_token": "none", "account_id": "acc"});
        let login = json!({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": jiff::Timestamp::now().to_string()});
        rig.write("home/.codex/auth.json", &login.to_string());
        let login = json!({"accessToken": "made-up", "refreshToken": "none", "expiresAt": 4_000_000_000_000_u64, "scopes": ["user:inference", "user:profile"], "subscriptionType": "max"});
        rig.write("home/.claude/.credentials.json", &json!({"claudeAiOauth": login}).to_string());
        // So that nothing but the scripted model is contacted.
        rig.variables.push(("HTTPS_PROXY", url));
        rig.unset = &["ANTHROPIC_API_KEY", "ANTHROPIC_MODEL"];
        rig
    }

    /// A rig whose only agent is the mock agent, which runs each prompt as a shell script.
    pub fn mock() -> Self {
        Self::mock_with("")
    }

    /// The same, with more config. See [`Self::configure_mock`].
    pub fn mock_with(more: &str) -> Self {
        let mut rig = Self::without_agents(PARENT);
        rig.agent = Some("mock");
        rig.configure_mock(more);
        rig
    }

    /// Replaces the config. `more` follows the keys of `[agents.mock]`, so it can add to them before its own tables.
    pub fn configure_mock(&self, more: &str) {
        // Spine's built-in names lead to the mock too, so that a request which names no agent finds no real one.
        let names = PACKAGES.iter().map(|package| package.name).chain(["mock"]);
        self.write("spine/draft.toml", &(names.map(mock_agent_table).collect::<String>() + more));
        // Renamed, so that a running process never reads half of it.
        fs::rename(self.path("spine/draft.toml"), self.path("spine/config.toml")).unwrap();
    }

    fn without_agents(parent: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("spine-test-").tempdir_in(parent).unwrap();
        let rig = Self {
            root: folder.path().canonicalize().unwrap(),
            model: ScriptedModel::start().unwrap(),
            variables: Vec::new(),
            agent: None,
            unset: &[],
            _folder: folder,
        };
        rig.write(
            "home/.gitconfig",
            "[user]\nname = Test\nemail = test@localhost\n[init]\ndefaultBranch = main\n",
        );
        rig.write("repo/README.md", "one\ntwo\n");
        for folder in ["bin", "tmp"] {
            fs::create_dir(rig.path(folder)).unwrap();
        }
        symlink(which::which("git").unwrap(), rig.path("bin/git")).unwrap();
        rig.sh("git init -q && git add . && git commit -qm first");
        rig
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    pub fn text_path(&self, relative: &str) -> String {
        self.path(relative).display().to_string()
    }

    pub fn write(&self, relative: &str, text: &str) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// Puts a shell script in front of Codex's app server. `codex "$@"` is the real one.
    pub fn wrap_codex(&self, script: &str) {
        self.write(
            "bin/wrapped",
            &format!("#!/bin/sh\n[ \"$2\" = --disable ] || exec codex \"$@\"\n{script}\n"),
        );
        fs::set_permissions(self.path("bin/wrapped"), fs::Permissions::from_mode(0o755)).unwrap();
        self.write("spine/config.toml", "[agents.codex]\ncommand = ['wrapped']\n");
    }

    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(self.path("repo")).stdin(Stdio::null());
        command
            .env("HOME", self.path("home"))
            .env("SPINE_HOME", self.path("spine"))
            .env("USER", "tester")
            .env("TZ", "UTC");
        command.envs(claude_env(self.model.url())).envs(gemini_env(self.model.url()));
        // Its usual one is shared by everything that runs as this user.
        command.env("CLAUDE_CODE_TMPDIR", self.path("tmp"));
        command.env("PATH", format!("{}:/usr/bin:/bin", self.text_path("bin"))).envs(self.variables.clone());
        for name in self.unset {
            command.env_remove(name);
        }
        command
    }

    /// Runs a shell command in the repository, and returns what it printed.
    pub fn sh(&self, script: &str) -> String {
        Ran::from(self.program("sh").args(["-c", script]).output().unwrap()).exits(0).stdout
    }

    /// The same, and commits whatever that leaves.
    pub fn commit(&self, script: &str) {
        self.sh(&format!("set -e; {script}; git add -A; git commit -qm more"));
    }

    /// The table of a project `shop` at the repository, with these keys.
    pub fn project(&self, keys: &str) -> String {
        format!("[projects.shop]\npath = '{}'\n{keys}\n", self.text_path("repo"))
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(spine_program());
        command.args(args);
        command
    }

    pub fn spine(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }

    /// Runs Spine as the last arguments of `wrapper`.
    pub fn spine_under(&self, wrapper: &[&str], args: &[&str]) -> Ran {
        self.program(wrapper[0]).args(&wrapper[1..]).arg(spine_program()).args(args).output().unwrap().into()
    }

    /// Runs a cycle whose prompt does not matter, and returns its receipt.
    pub fn run(&self, options: &[&str]) -> Value {
        self.start(options).finish().receipt()
    }

    pub fn start(&self, options: &[&str]) -> Running {
        self.start_task("the task", options)
    }

    /// Runs a cycle, and returns its receipt.
    pub fn run_task(&self, prompt: &str, options: &[&str]) -> Value {
        self.start_task(prompt, options).finish().receipt()
    }

    pub fn start_task(&self, prompt: &str, options: &[&str]) -> Running {
        Running::spawn(self.command(&["run", prompt, "--json"]).args(self.with_agent(options)))
    }

    fn with_agent<'a>(&self, options: &[&'a str]) -> Vec<&'a str> {
        let names_one = options.iter().any(|option| *option == "-a" || option.starts_with("--agent"));
        match self.agent {
            Some(agent) if !names_one => [&["--agent", agent], options].concat(),
            _ => options.to_vec(),
        }
    }

    pub fn json(&self, args: &[&str]) -> Value {
        self.spine(&[args, &["--json"]].concat()).exits(0).json()
    }

    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.spine(&["events", "--json", "--full", "--kind", kind]).exits(0).json_lines()
    }

    /// Dispatches a cycle with no terminal of its own, and returns its id.
    pub fn detach(&self, prompt: &str, options: &[&str]) -> String {
        let args = [vec!["run", prompt, "--detach"], self.with_agent(options)].concat();
        self.json(&args)["id"].as_str().unwrap().to_owned()
    }

    pub fn wait(&self, id: &str) -> Value {
        self.spine(&["wait", id, "--json", "--timeout", "5m"]).receipt()
    }

    pub fn await_status(&self, id: &str, status: &str) {
        eventually(status, || self.json(&["show", id])["status"] == status);
    }

    /// Detached runners end a moment after their receipts.
    pub fn await_no_process(&self) {
        eventually("the last process's end", || self.processes().is_empty());
    }

    pub fn await_file(&self, relative: &str) {
        eventually(relative, || self.path(relative).exists());
    }

    /// Live processes whose folder is in this rig, with their command lines.
    pub fn processes(&self) -> Vec<(Pid, String)> {
        let describe = |entry: fs::DirEntry| {
            fs::read_link(entry.path().join("cwd")).ok().filter(|cwd| cwd.starts_with(&self.root))?;
            let line = fs::read_to_string(entry.path().join("cmdline")).ok()?.replace('\0', " ");
            // Until it has started its own program, a child of Spine's looks like its parent.
            let status = fs::read_to_string(entry.path().join("status")).ok()?;
            let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim();
            let is_twin = fs::read_to_string(format!("/proc/{parent}/cmdline"))
                .is_ok_and(|its| its.replace('\0', " ") == line);
            if is_twin && line.contains("spine __") {
                return None;
            }
            Some((Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?, line))
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(describe).collect()
    }
}
