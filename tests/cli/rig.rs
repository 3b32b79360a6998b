//! A scratch machine: its own home, repository, agents and scripted model, and a cleared environment.

use std::{
    env,
    ffi::OsStr,
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use spine_agents::install::{PACKAGES, Package};
use spine_rehearsal::{GEMINI_SETTINGS, ScriptedModel, claude_env, codex_config, gemini_env};
use tempfile::TempDir;

pub const SPINE: &str = env!("CARGO_BIN_EXE_spine");
pub const FULL: [&str; 2] = ["--sandbox", "danger-full-access"];

/// Runs a command on a machine where bubblewrap cannot start.
pub const NO_NAMESPACES: [&str; 6] = [
    "unshare",
    "-Ur",
    "sh",
    "-c",
    r#"echo 0 > /proc/sys/user/max_user_namespaces; exec setpriv --bounding-set=-all --inh-caps=-all "$@""#,
    "sh",
];

/// Where the pinned agents are installed, once for all tests.
pub fn agent_cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache")
}

pub fn pinned(package: &Package) -> PathBuf {
    package.install(&agent_cache()).unwrap()
}

pub struct Rig {
    pub root: PathBuf,
    pub model: ScriptedModel,
    /// Further variables for everything that it runs.
    pub variables: Vec<(&'static str, String)>,
    _folder: TempDir,
}

impl Rig {
    /// Not under /tmp, which every workspace-write sandbox may write to.
    pub fn new() -> Self {
        Self::under("/var/tmp")
    }

    pub fn under(parent: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("spine-test-").tempdir_in(parent).unwrap();
        let rig = Self {
            root: folder.path().canonicalize().unwrap(),
            model: ScriptedModel::start().unwrap(),
            variables: Vec::new(),
            _folder: folder,
        };
        rig.write("home/.codex/config.toml", &codex_config(rig.model.url()));
        rig.write(
            "home/.gitconfig",
            "[user]\nname = Test\nemail = test@localhost\n[init]\ndefaultBranch = main\n",
        );
        rig.write("repo/README.md", "one\ntwo\n");
        ["bin", "tmp"].into_iter().for_each(|folder| fs::create_dir(rig.path(folder)).unwrap());
        rig.write("home/.gemini/settings.json", GEMINI_SETTINGS);
        // First on PATH, so that no copy of this machine's own is ever found.
        for package in PACKAGES {
            symlink(pinned(package), rig.path("bin").join(package.name)).unwrap();
        }
        for program in ["git", "node"] {
            symlink(which::which(program).unwrap(), rig.path("bin").join(program)).unwrap();
        }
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
        command
    }

    /// Runs a shell command in the repository, and returns what it printed.
    pub fn sh(&self, script: &str) -> String {
        Ran::from(self.program("sh").args(["-c", script]).output().unwrap()).exits(0).stdout
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(SPINE);
        command.args(args);
        command
    }

    pub fn spine(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }

    /// Runs Spine as the last arguments of `wrapper`.
    pub fn spine_under(&self, wrapper: &[&str], args: &[&str]) -> Ran {
        self.program(wrapper[0]).args(&wrapper[1..]).arg(SPINE).args(args).output().unwrap().into()
    }

    /// Runs a cycle, and returns its receipt.
    pub fn run(&self, options: &[&str]) -> Value {
        self.start(options).finish().receipt()
    }

    pub fn start(&self, options: &[&str]) -> Running {
        Running::spawn(self.command(&["run", "the task", "--json"]).args(options))
    }

    pub fn json(&self, args: &[&str]) -> Value {
        self.spine(&[args, &["--json"]].concat()).exits(0).json()
    }

    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.spine(&["events", "--json", "--full", "--kind", kind]).exits(0).json_lines()
    }

    /// Dispatches a cycle with no terminal of its own, and returns its id.
    pub fn detach(&self, prompt: &str, options: &[&str]) -> String {
        self.json(&[&["run", prompt, "--detach"], options].concat())["id"].as_str().unwrap().to_owned()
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
            Some((Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?, line))
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(describe).collect()
    }
}

/// Only keeps a broken test from hanging.
const PATIENCE: Duration = Duration::from_secs(120);

/// Waits for something that must happen.
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !happened() {
        assert!(started.elapsed() < PATIENCE, "never happened: {what}");
        thread::sleep(Duration::from_millis(25));
    }
}

/// A child that a failing test does not leave behind.
pub struct Running(pub Option<Child>);

impl Running {
    pub fn spawn(command: &mut Command) -> Self {
        Self(Some(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(self.0.as_ref().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn finish(mut self) -> Ran {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            child.kill().and_then(|()| child.wait()).ok();
        }
    }
}

/// Talks JSON-RPC to a child, one message a line.
pub struct Client {
    running: Running,
    lines: Receiver<String>,
    calls: u64,
}

impl Client {
    pub fn start(command: &mut Command) -> Self {
        let mut running = Running::spawn(command.stdin(Stdio::piped()));
        let (output, (tell, lines)) =
            (BufReader::new(running.0.as_mut().unwrap().stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || output.lines().try_for_each(|line| tell.send(line.unwrap())));
        Self { running, lines, calls: 0 }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.running.0.as_mut().unwrap().stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    pub fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        let next = || Some(serde_json::from_str(&self.lines.recv_timeout(PATIENCE).unwrap()).unwrap());
        std::iter::from_fn(next).find(wanted).unwrap()
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let id = self.calls;
        self.write(
            format!(
                "{}\n",
                serde_json::json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
            )
            .as_bytes(),
        );
        let reply = self.until(|message| message["id"] == id && message.get("method").is_none());
        reply.get("result").unwrap_or_else(|| panic!("{reply}")).clone()
    }

    pub fn finish(mut self) -> Ran {
        drop(self.running.0.as_mut().unwrap().stdin.take());
        eventually("the end of its output", || {
            self.lines.try_recv() == Err(mpsc::TryRecvError::Disconnected)
        });
        self.running.finish()
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// A request that was not carried out, with a message that has all of `phrases`.
    #[track_caller]
    pub fn refused(self, phrases: &[&str]) {
        has(&self.exits(2).stderr, phrases);
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause}: {self:?}"))
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// However many it printed, on however many lines.
    #[allow(dead_code, reason = "only some suites need it")]
    pub fn json_documents(&self) -> Vec<Value> {
        serde_json::Deserializer::from_str(&self.stdout).into_iter().map(Result::unwrap).collect()
    }

    /// The receipt, which the exit code must agree with.
    #[track_caller]
    pub fn receipt(self) -> Value {
        let receipt = self.json();
        self.exits(i32::from(receipt["status"] != "completed"));
        receipt
    }
}

#[track_caller]
pub fn has(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no `{phrase}` in:\n{text}");
    }
}

/// Asserts that `actual` has every field of `expected`, at any depth. Arrays must be equally long.
#[track_caller]
pub fn like(actual: &Value, expected: Value) {
    fn narrowed(actual: &Value, expected: &Value) -> Value {
        match (actual, expected) {
            (Value::Object(_), Value::Object(fields)) => {
                fields.iter().map(|(key, field)| (key.clone(), narrowed(&actual[key], field))).collect()
            }
            (Value::Array(items), Value::Array(_)) => {
                items.iter().enumerate().map(|(index, item)| narrowed(item, &expected[index])).collect()
            }
            _ => actual.clone(),
        }
    }
    assert_eq!(narrowed(actual, &expected), expected, "in {actual:#}");
}

pub fn changed_paths(receipt: &Value) -> Vec<&str> {
    receipt["changes"]["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|file| file["path"].as_str().unwrap())
        .collect()
}
