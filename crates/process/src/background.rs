//! Spine's own background processes, which outlive whoever started them.

use std::{
    env,
    ffi::OsString,
    path::Path,
    process::{ChildStdout, Command, Stdio},
    thread,
    time::Duration,
};

use nix::unistd::{Pid, getsid};
use rustix::fs::Mode;
use spine_core::{Context, Result, words};

use crate::{
    environment::{Environment, UMASK},
    program,
};

words! {
    /// The first argument that makes the `spine` program one of these.
    Role {
        Runner = "__runner",
        /// The first release's name, which its runners look for among the orphans that they must spare.
        Delivery = "__courier",
        Dispatcher = "__dispatcher",
        Job = "__job",
    }
}

pub struct Background<'a> {
    pub role: Role,
    pub args: Vec<OsString>,
    pub cwd: &'a Path,
    pub environment: &'a Environment,
    /// A held lock that is given here is never free in between.
    pub stdin: Stdio,
    pub stdout: Stdio,
}

impl Background<'_> {
    /// Returns its standard output, if that is a pipe.
    pub fn spawn(self) -> Result<Option<ChildStdout>> {
        let mut command = Command::new(program::installed());
        self.environment.give_to(&mut command);
        command.arg(self.role.as_str()).args(self.args).current_dir(self.cwd);
        command.stdin(self.stdin).stdout(self.stdout).stderr(Stdio::null());
        let mut child = command.spawn().context("cannot start a background process")?;
        drop(command);
        // Until it has its own session, a signal to this process's group would reach it too.
        let pid = Pid::from_raw(child.id().cast_signed());
        while getsid(Some(pid)).is_ok_and(|session| session != pid) && matches!(child.try_wait(), Ok(None)) {
            thread::sleep(Duration::from_millis(1));
        }
        let output = child.stdout.take();
        thread::spawn(move || child.wait());
        Ok(output)
    }
}

/// The first thing that a background process does.
pub fn enter() {
    rustix::process::setsid().ok();
    if let Some(mask) = env::var(UMASK).ok().and_then(|mask| u16::from_str_radix(&mask, 8).ok()) {
        rustix::process::umask(Mode::from_raw_mode(mask as _));
    }
}
