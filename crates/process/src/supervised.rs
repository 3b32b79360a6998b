//! The runner's side of a command that runs under a keeper.

use std::{
    collections::VecDeque,
    fmt, fs,
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Child, Stdio},
    sync::{
        Arc, Mutex, PoisonError,
        mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender},
    },
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use spine_core::{Context, Result};

use crate::{Launch, keeper, program, tree};

/// How often deadlines are looked at while a command is quiet.
pub const TICK: Duration = Duration::from_millis(20);
pub const MAX_LINE_BYTES: u64 = 64 << 20;
/// How much is kept of an agent's errors: the end.
const ERROR_BYTES: usize = 1 << 20;
/// The same for a command's output, from which each test's result is read.
const OUTPUT_BYTES: usize = 32 << 20;

pub enum Output {
    Line(Vec<u8>),
    /// The start of a line that was over the limit.
    Overlong(Vec<u8>),
    Nothing,
    /// The command and everything it started have ended.
    Closed,
}

pub struct Ended {
    /// As a shell would give it: 128 and up for a signal.
    pub code: Option<i32>,
    pub output: String,
    /// A warning, if some process could not be stopped.
    pub survivors: Option<String>,
}

impl fmt::Display for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.code {
            Some(code @ 129..=192) => write!(f, "killed by signal {}", code - 128),
            Some(code) => write!(f, "exit {code}"),
            None => f.write_str("exit unknown"),
        }
    }
}

pub struct Supervised {
    keeper: Child,
    lock: PathBuf,
    /// Whether the orphans of a killed keeper have been stopped.
    swept: bool,
    input: Option<Sender<Vec<u8>>>,
    lines: Receiver<Output>,
    output: Arc<Mutex<VecDeque<u8>>>,
}

impl Supervised {
    /// An agent: JSON lines in and out, and its errors kept.
    pub fn agent(launch: Launch, lock: &Path) -> Result<Self> {
        Self::start(launch, lock, true).context("cannot start the agent's keeper")
    }

    /// A command with no input, whose output and errors are kept together.
    pub fn command(launch: Launch, lock: &Path) -> Result<Self> {
        Self::start(launch, lock, false).context("cannot start a check's keeper")
    }

    fn start(launch: Launch, lock: &Path, takes_input: bool) -> io::Result<Self> {
        tree::adopt_orphans()?;
        let args =
            [keeper::ARGUMENT.into(), std::process::id().to_string(), lock.to_string_lossy().into_owned()];
        let mut command = launch.under(&program::running(), args).command();
        let (output_reader, output_writer) = io::pipe()?;
        if takes_input {
            command.stdin(Stdio::piped()).stdout(Stdio::piped());
        } else {
            command.stdin(Stdio::null()).stdout(output_writer.try_clone()?);
        }
        let mut keeper = command.stderr(output_writer).spawn()?;
        // Bounded, so an agent that floods its output is slowed down and the runner stays small.
        let (sender, lines) = mpsc::sync_channel(64);
        let output = Arc::default();
        let (kept, open) = (Arc::clone(&output), sender.clone());
        thread::spawn(move || {
            keep_tail(output_reader, &kept, if takes_input { ERROR_BYTES } else { OUTPUT_BYTES });
            drop(open);
        });
        if let Some(stdout) = keeper.stdout.take() {
            thread::spawn(move || read_lines(stdout, &sender));
        }
        // Written on its own thread: an agent that stops reading must not stop the runner's clock.
        let input = keeper.stdin.take().map(|mut stdin| {
            let (input, lines) = mpsc::channel::<Vec<u8>>();
            thread::spawn(move || lines.iter().try_for_each(|line| stdin.write_all(&line)));
            input
        });
        Ok(Self { keeper, lock: lock.to_owned(), swept: false, input, lines, output })
    }

    /// Writes one line. If the command is gone, [`Self::next_output`] says so.
    pub fn send(&self, message: &impl fmt::Display) {
        if let Some(input) = &self.input {
            input.send(format!("{message}\n").into_bytes()).ok();
        }
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    pub fn next_output(&mut self, patience: Duration) -> Output {
        if !self.swept
            && self
                .keeper
                .try_wait()
                .is_ok_and(|status| status.is_some_and(|status| status.signal().is_some()))
        {
            // Its orphans hold the pipes open.
            self.stop();
        }
        match self.lines.recv_timeout(patience) {
            Ok(output) => output,
            Err(RecvTimeoutError::Timeout) => Output::Nothing,
            Err(RecvTimeoutError::Disconnected) => Output::Closed,
        }
    }

    /// Whether the keeper was killed, and the tree stopped for that reason.
    pub fn lost_its_keeper(&self) -> bool {
        self.swept
    }

    /// Has the keeper stop whatever is left, and waits until it has.
    pub fn stop(&mut self) -> Ended {
        self.close_input();
        if matches!(self.keeper.try_wait(), Ok(None)) {
            // Until it is reaped, the id is still the keeper's.
            kill_process(Pid::from_child(&self.keeper), Signal::TERM).ok();
        }
        let status = self.keeper.wait().ok();
        let mut survivors: Vec<String> = fs::read_to_string(&self.lock)
            .unwrap_or_default()
            .split_whitespace()
            .map(str::to_owned)
            .collect();
        if status.is_some_and(|status| status.signal().is_some()) && !std::mem::replace(&mut self.swept, true)
        {
            survivors.extend(tree::stop_orphans().iter().map(Pid::to_string));
        }
        let survivors = survivors.join(", ");
        let mut output = self.output.lock().unwrap_or_else(PoisonError::into_inner);
        Ended {
            code: status.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal))),
            output: String::from_utf8_lossy(output.make_contiguous()).into_owned(),
            survivors: (!survivors.is_empty())
                .then(|| format!("these processes could not be stopped: {survivors}")),
        }
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        self.stop();
    }
}

fn read_lines(source: impl Read, sender: &SyncSender<Output>) -> Option<()> {
    let mut source = BufReader::with_capacity(64 * 1024, source);
    loop {
        let mut line = Vec::new();
        let length = (&mut source)
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut line)
            .ok()
            .filter(|length| *length > 0)?;
        if length as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n") {
            sender.send(Output::Overlong(line[..4096].to_vec())).ok()?;
            drop(line);
            source.skip_until(b'\n').ok()?;
        } else {
            sender.send(Output::Line(line)).ok()?;
        }
    }
}

fn keep_tail(mut source: impl Read, kept: &Mutex<VecDeque<u8>>, most: usize) {
    let mut chunk = [0; 8192];
    while let Ok(length @ 1..) = source.read(&mut chunk) {
        let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
        let excess = (kept.len() + length).saturating_sub(most);
        kept.drain(..excess);
        kept.extend(&chunk[..length]);
    }
}
