//! A command line with its environment.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Read, Seek, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
    sync::{Mutex, PoisonError},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process_group};
use spine_core::{Context, Error, Result, text::one_line};

use crate::environment::UMASK;

/// Variables that must reach no agent and no check.
const SPINE_SECRETS: &[&str] = &[
    "SPINE_TOKEN",
    "SPINE_DATABASE_URL",
    "SPINE_CAPABILITY",
    "SPINE_S3_ACCESS_KEY_ID",
    "SPINE_S3_SECRET_ACCESS_KEY",
    "SPINE_S3_SESSION_TOKEN",
];

/// The same, for variables that the config names.
static WITHHELD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// From now on, no launch inherits these variables. One that is given a value of its own keeps that.
pub fn withhold(names: impl IntoIterator<Item = String>) {
    WITHHELD.lock().unwrap_or_else(PoisonError::into_inner).extend(names);
}

/// Their values, which must not be stored either.
pub fn withheld_values() -> Vec<String> {
    let names = WITHHELD.lock().unwrap_or_else(PoisonError::into_inner);
    names.iter().filter_map(|name| Some(std::env::var(name).ok()?.trim().to_owned())).collect()
}

/// How long a question such as `--version` may take.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Launch {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// Added to the inherited environment.
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
}

pub struct Ran {
    line: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Launch {
    pub fn new<S: Into<String>>(program: impl Into<PathBuf>, args: impl IntoIterator<Item = S>) -> Self {
        let args = args.into_iter().map(Into::into).collect();
        Self { program: program.into(), args, env: BTreeMap::new(), cwd: None }
    }

    pub fn shell(command: &str) -> Self {
        Self::new("/bin/sh", ["-c", command])
    }

    #[must_use]
    pub fn in_folder(self, cwd: &Path) -> Self {
        Self { cwd: Some(cwd.to_owned()), ..self }
    }

    /// The same command as the last arguments of `program`.
    #[must_use]
    pub fn under(self, program: &Path, args: impl IntoIterator<Item = String>) -> Self {
        let inner = [self.program.to_string_lossy().into_owned()].into_iter().chain(self.args);
        Self { program: program.to_owned(), args: args.into_iter().chain(inner).collect(), ..self }
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        for name in WITHHELD.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            command.env_remove(name);
        }
        command.args(&self.args).envs(&self.env);
        for name in SPINE_SECRETS {
            command.env_remove(name);
        }
        command.env_remove(UMASK);
        if let Some(cwd) = &self.cwd {
            command.current_dir(cwd).env("PWD", cwd);
        }
        command
    }

    /// Runs a short command to its end.
    pub fn run(&self) -> Result<Ran> {
        self.run_within(PATIENCE, &[])
    }

    pub fn run_within(&self, patience: Duration, input: &[u8]) -> Result<Ran> {
        let line = one_line(&format!("{} {}", self.program.display(), self.args.join(" ")), 200);
        // Files, not pipes: a stray grandchild that holds a pipe open would hang the read.
        let run = || {
            let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
            let mut stdin = tempfile::tempfile()?;
            stdin.write_all(input).and_then(|()| stdin.rewind())?;
            let mut command = self.command();
            command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).process_group(0);
            Ok((wait(command.spawn()?, patience)?, contents(stdout)?, contents(stderr)?))
        };
        match io::Result::context(run(), format_args!("cannot run `{line}`"))? {
            (Some(status), stdout, stderr) => Ok(Ran { line, status, stdout, stderr }),
            (None, ..) => {
                Err(Error::new(format!("`{line}` did not finish within {} seconds", patience.as_secs()))
                    .hint("Run it by hand to see what it is waiting for."))
            }
        }
    }
}

impl Ran {
    /// What it printed, if it succeeded.
    pub fn success(self) -> Result<String> {
        if self.status.success() {
            return Ok(self.stdout);
        }
        let said = one_line(spine_core::text::tail(&self.stderr, 600), 600);
        let error = Error::new(format!("`{}` failed ({})", self.line, self.status));
        Err(if said.is_empty() { error } else { error.hint(said) })
    }
}

fn wait(mut child: Child, patience: Duration) -> io::Result<Option<ExitStatus>> {
    let started = Instant::now();
    while started.elapsed() < patience {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        thread::sleep(Duration::from_millis(3));
    }
    // The child is not yet reaped, so its id still names its own group.
    kill_process_group(Pid::from_child(&child), Signal::KILL)?;
    child.wait().map(|_| None)
}

fn contents(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(1 << 20).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
