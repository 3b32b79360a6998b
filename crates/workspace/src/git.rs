//! Runs git's plumbing.

use std::{
    ffi::OsStr,
    io::{self, Read, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};
use spine_core::{Error, Result, error::DISK_FULL, text::one_line};

/// Hooks and monitors are programs that the agent may have edited, and this runs outside its sandbox.
const CONFIG: &[&str] =
    &["core.hooksPath=/dev/null", "core.fsmonitor=false", "core.quotePath=false", "core.safecrlf=false"];

/// Set when Spine is itself called from a git hook, and then they point at some other repository.
const INHERITED: &[&str] = &[
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
    "GIT_PREFIX",
    "GIT_DIFF_OPTS",
];

/// A filter or a file system that hangs must not hold a cycle for ever.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Git {
    cwd: PathBuf,
    env: Vec<(&'static str, PathBuf)>,
    config: Vec<&'static str>,
}

pub struct Output {
    pub success: bool,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Git {
    pub fn in_folder(cwd: &Path) -> Self {
        Self { cwd: cwd.to_owned(), env: Vec::new(), config: CONFIG.to_vec() }
    }

    #[must_use]
    pub fn env(mut self, name: &'static str, value: impl Into<PathBuf>) -> Self {
        self.env.push((name, value.into()));
        self
    }

    #[must_use]
    pub fn config(mut self, settings: &[&'static str]) -> Self {
        self.config.extend(settings);
        self
    }

    /// Standard output without its last newline.
    pub fn text(&self, args: &[&str]) -> Result<String> {
        self.feed_text(args, &[])
    }

    pub fn succeeds(&self, args: &[&str]) -> Result<bool> {
        Ok(self.attempt(args, &[], u64::MAX)?.success)
    }

    pub fn feed_text(&self, args: &[&str], input: &[u8]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.feed(args, input)?).trim_end_matches('\n').to_owned())
    }

    pub fn feed(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let output = self.attempt(args, input, u64::MAX)?;
        if output.success {
            return Ok(output.stdout);
        }
        let error = Error::new(format!(
            "`git {}` failed in {}: {}",
            args[0],
            self.cwd.display(),
            one_line(&output.stderr, 400)
        ));
        Err(error.hint(if output.stderr.contains("No space left") {
            DISK_FULL
        } else {
            "Check that `git status` works there."
        }))
    }

    /// Reads at most `limit` bytes, and leaves failure to the caller.
    pub fn attempt(&self, args: &[impl AsRef<OsStr>], input: &[u8], limit: u64) -> Result<Output> {
        // Without Spine's secrets, since git runs hooks and filters that an agent may have written.
        let mut command = spine_process::Launch::new("git", [""; 0]).command();
        command
            .args(self.config.iter().flat_map(|setting| ["-c", setting]))
            .args(args)
            .current_dir(&self.cwd);
        INHERITED.iter().fold(&mut command, |command, name| command.env_remove(name));
        command.envs(self.env.iter().cloned()).env("GIT_OPTIONAL_LOCKS", "0").env("LC_ALL", "C");
        // Its own group, so that Ctrl-C cancels the cycle and still lets its changes be listed.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        exchange(command, input, limit).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound if self.cwd.is_dir() => Error::new("there is no `git` on PATH")
                .hint("Install git. Spine lists changes with it, outside repositories too."),
            _ => Error::io(format_args!("cannot run git in {}", self.cwd.display()), &cause),
        })
    }
}

fn exchange(mut command: Command, input: &[u8], limit: u64) -> io::Result<Output> {
    let mut child = command.spawn()?;
    let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
    let ((mut stdin, stdout), mut stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    let (mut out, mut errors) = (Vec::new(), Vec::new());
    thread::scope(|scope| {
        if input.is_empty() {
            drop(stdin);
        } else {
            scope.spawn(move || stdin.write_all(input));
        }
        let (reading, done) = mpsc::channel::<()>();
        scope.spawn(|| (stderr.read_to_end(&mut errors), drop(reading)));
        // Git is not reaped until the scope ends, so its id is still its own.
        let group = Pid::from_child(&child);
        scope.spawn(move || {
            (done.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout))
                .then(|| kill_process_group(group, Signal::KILL))
        });
        // Dropping the pipe at the limit ends git with SIGPIPE.
        stdout.take(limit).read_to_end(&mut out)
    })?;
    Ok(Output {
        success: child.wait()?.success(),
        stdout: out,
        stderr: String::from_utf8_lossy(&errors).into_owned(),
    })
}

/// The records of `-z` output.
pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

/// Input for `-z`.
pub fn terminated(records: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    records.into_iter().flat_map(|record| [record.as_ref(), b"\0"].concat()).collect()
}
