//! A scratch machine: its own home, repository, agents and scripted model, and a cleared environment.

use std::{
    env,
    ffi::OsStr,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use spine_agents::install::{CODEX, Package};
use spine_rehearsal::{ScriptedModel, codex_config};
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
            _folder: folder,
        };
        rig.write("home/.codex/config.toml", &codex_config(rig.model.url()));
        rig.write(
            "home/.gitconfig",
            "[user]\nname = Test\nemail = test@localhost\n[init]\ndefaultBranch = main\n",
        );
        rig.write("repo/README.md", "one\ntwo\n");
        fs::create_dir(rig.path("bin")).unwrap();
        symlink(pinned(&CODEX), rig.path("bin/codex")).unwrap();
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
        command.env("PATH", format!("{}:/usr/bin:/bin", self.text_path("bin")));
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

/// Waits for something that must happen. The limit only keeps a broken test from hanging.
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !happened() {
        assert!(started.elapsed() < Duration::from_secs(90), "never happened: {what}");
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
