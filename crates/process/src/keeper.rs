//! The keeper: a small parent that stops a command's whole tree when the command ends, when it is told to, or
//! when its own parent dies.
//!
//! As a subreaper it inherits every orphan below it, so `setsid` and double forks escape nothing. If the
//! keeper is itself killed, its orphans fall to the runner, which stops them.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Write},
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitCode},
};

use rustix::process::{Pid, WaitOptions, getppid, setsid, wait};
use signal_hook::{
    consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};

use crate::tree;

/// The first argument that makes the `spine` program a keeper. Then come the id of its parent, the lock file,
/// and the command.
pub const ARGUMENT: &str = "__keeper";

/// If its parent died, `orphaned` is called with the lock's folder, once the tree has stopped and under the lock.
pub fn main(args: &[OsString], orphaned: fn(&Path)) -> ExitCode {
    keep(args, orphaned).map(ExitCode::from).unwrap_or_else(|cause| {
        writeln!(io::stderr(), "{cause}").ok();
        ExitCode::from(127)
    })
}

fn keep(args: &[OsString], orphaned: fn(&Path)) -> io::Result<u8> {
    let [parent, lock_path, program, args @ ..] = args else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let mut signals = Signals::new([SIGCHLD, SIGHUP, SIGINT, SIGTERM])?;
    // Out of the terminal's reach: Ctrl-C goes to the runner, which stops things in order.
    setsid().ok();
    let mut lock = File::options().append(true).create(true).open(lock_path)?;
    lock.lock_shared()?;
    tree::adopt_orphans()?;
    tree::follow_parent()?;
    let is_orphan = || getppid().is_none_or(|pid| *parent != *pid.to_string() || tree::is_exiting(pid));
    // The parent may have died before that took effect.
    if is_orphan() {
        return Ok(128 + SIGTERM as u8);
    }
    let child = Command::new(program).args(args).process_group(0).spawn();
    let child = Pid::from_child(
        &child.map_err(|cause| io::Error::other(format!("cannot start {}: {cause}", program.display())))?,
    );
    let code =
        signals.forever().find_map(|signal| if signal == SIGCHLD { reap(child) } else { Some(128 + signal) });
    for survivor in tree::stop(child) {
        writeln!(lock, "{survivor}")?;
    }
    if is_orphan()
        && let Some(folder) = Path::new(lock_path).parent()
    {
        orphaned(folder);
    }
    Ok(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(u8::MAX))
}

/// Reaps every child that has ended. If `main` has, returns its exit code as a shell would.
fn reap(main: Pid) -> Option<i32> {
    let mut code = None;
    while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
        if pid == main {
            code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
        }
    }
    code
}
