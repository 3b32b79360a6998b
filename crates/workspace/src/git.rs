//! Runs git's plumbing.

use std::{
    collections::HashMap,
    ffi::OsStr,
    io::{self, Read},
    os::unix::process::{CommandExt, ExitStatusExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::Ordering,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process_group};
use spine_core::{Error, Result, error::DISK_FULL, text::one_line};

use crate::interrupt::stop_flag;

/// Hooks and monitors are programs that the agent may have edited, and this runs outside its sandbox.
const CONFIG: &[&str] = &[
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "core.safecrlf=false",
    "gc.auto=0",
];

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
const MAX_PATCH_BYTES: u64 = 8 << 20;
const MAX_REMEMBERED_BYTES: usize = 64 << 10;
const STOP_POLL: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Git {
    cwd: PathBuf,
    env: Vec<(&'static str, PathBuf)>,
    config: Vec<&'static str>,
    answers: Answers,
}

/// What was worked out from objects, which never change. It holds for one object store.
#[derive(Clone, Debug, Default)]
pub struct Answers(Arc<Mutex<HashMap<Vec<u8>, Vec<u8>>>>);

pub struct Output {
    pub success: bool,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Git {
    pub fn in_folder(cwd: &Path) -> Self {
        Self { cwd: cwd.to_owned(), env: Vec::new(), config: CONFIG.to_vec(), answers: Answers::default() }
    }

    #[must_use]
    pub fn knowing(self, answers: &Answers) -> Self {
        Self { answers: answers.clone(), ..self }
    }

    /// What `work` gives, which must follow from `objects` and `question` alone. It is remembered if those are whole ids.
    pub fn once(
        &self,
        objects: &[&str],
        question: &[u8],
        work: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let is_id = |name: &&str| name.len() >= 40 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let key = [objects.join(" ").as_bytes(), b"\0", question].concat();
        let answers = || self.answers.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = answers().get(&key) {
            return Ok(known.clone());
        }
        let answer = work()?;
        if objects.iter().all(is_id) && key.len() + answer.len() <= MAX_REMEMBERED_BYTES {
            answers().insert(key, answer.clone());
        }
        Ok(answer)
    }

    #[must_use]
    pub fn env(mut self, name: &'static str, value: impl Into<PathBuf>) -> Self {
        self.env.push((name, value.into()));
        self
    }

    #[must_use]
    pub fn cwd(self, cwd: &Path) -> Self {
        Self { cwd: cwd.to_owned(), ..self }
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

    /// The first line that it prints, or `None` if it fails.
    pub fn answer(&self, args: &[&str]) -> Result<Option<String>> {
        let output = self.attempt(args, &[], u64::MAX)?;
        let text = String::from_utf8_lossy(&output.stdout);
        Ok(if output.success { text.lines().next().map(str::to_owned) } else { None })
    }

    /// As the user's own git would see the repository, for a question that runs no hook.
    #[must_use]
    pub fn with_hooks(mut self) -> Self {
        self.config.retain(|setting| !setting.starts_with("core.hooksPath"));
        self
    }

    pub fn feed(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.stream(args, input)
    }

    pub fn stream(&self, args: &[&str], input: impl Read + Send) -> Result<Vec<u8>> {
        let output = self.run(args, input, u64::MAX)?;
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

    /// What a diff command prints, up to a limit.
    pub fn patch(&self, args: &[&str]) -> Result<Vec<u8>> {
        let mut output = self.attempt(args, &[], MAX_PATCH_BYTES)?;
        if output.stdout.len() as u64 == MAX_PATCH_BYTES {
            output.stdout.extend(b"\n[the patch was cut at 8 MiB]\n");
        }
        Ok(output.stdout)
    }

    /// Reads at most `limit` bytes, and leaves failure to the caller.
    pub fn attempt(&self, args: &[impl AsRef<OsStr>], input: &[u8], limit: u64) -> Result<Output> {
        self.run(args, input, limit)
    }

    fn run(&self, args: &[impl AsRef<OsStr>], input: impl Read + Send, limit: u64) -> Result<Output> {
        // Without Spine's secrets, since git runs hooks and filters that an agent may have written.
        let mut command = spine_process::Launch::new("git", [""; 0]).command();
        command
            .args(self.config.iter().flat_map(|setting| ["-c", setting]))
            .args(args)
            .current_dir(&self.cwd);
        for name in INHERITED {
            command.env_remove(name);
        }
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

fn exchange(mut command: Command, mut input: impl Read + Send, limit: u64) -> io::Result<Output> {
    let (stop, started) = (stop_flag(), Instant::now());
    let must_end = || stop.load(Ordering::Relaxed) || started.elapsed() > PATIENCE;
    if must_end() {
        return Err(stopped());
    }
    let mut child = command.spawn()?;
    let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
    let ((mut stdin, stdout), mut stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    let (mut out, mut errors) = (Vec::new(), Vec::new());
    thread::scope(|scope| {
        scope.spawn(move || io::copy(&mut input, &mut stdin));
        let (reading, done) = mpsc::channel::<()>();
        scope.spawn(|| (stderr.read_to_end(&mut errors), drop(reading)));
        // Git is not reaped until the scope ends, so its id is still its own.
        let group = Pid::from_child(&child);
        scope.spawn(move || {
            // Asked first, so that it removes its lock files.
            let mut signal = Signal::TERM;
            while done.recv_timeout(STOP_POLL) == Err(RecvTimeoutError::Timeout) {
                if must_end() {
                    kill_process_group(group, std::mem::replace(&mut signal, Signal::KILL)).ok();
                }
            }
        });
        // Dropping the pipe at the limit ends git with SIGPIPE.
        stdout.take(limit).read_to_end(&mut out)
    })?;
    let status = child.wait()?;
    let success = status.success();
    // Some callers take a failure for an answer, so these must not look like one.
    if !success && must_end() {
        return Err(stopped());
    }
    if status.signal().is_some() && (out.len() as u64) < limit {
        return Err(io::Error::other(format!("it was killed ({status})")));
    }
    Ok(Output { success, stdout: out, stderr: String::from_utf8_lossy(&errors).into_owned() })
}

fn stopped() -> io::Error {
    io::Error::other("it was stopped, since it took too long")
}

/// The records of `-z` output.
pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

/// Input for `-z`.
pub fn terminated(records: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    records.into_iter().flat_map(|record| [record.as_ref(), b"\0"].concat()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_answer_about_whole_ids_is_remembered() {
        let (git, id) = (Git::in_folder(Path::new("/")), "a".repeat(40));
        let ask = |object: &str, question: u8, answer: u8| {
            git.once(&[object], &[question], || Ok(vec![answer])).unwrap()[0]
        };
        assert_eq!(
            [ask(&id, 0, 1), ask(&id, 0, 2), ask(&id, 1, 3), ask("HEAD", 0, 4), ask("HEAD", 0, 5)],
            [1, 1, 3, 4, 5]
        );
    }

    #[test]
    fn a_git_that_was_killed_has_not_said_no() {
        let git = Git::in_folder(Path::new("/")).config(&["alias.no=!false", "alias.dies=!kill -9 $PPID"]);
        assert!(!git.succeeds(&["no"]).unwrap());
        assert!(git.succeeds(&["dies"]).unwrap_err().message.contains("it was killed"));
    }
}
