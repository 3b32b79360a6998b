//! Spine's own background processes, which outlive whoever started them.

use std::{
    ffi::OsString,
    fs::File,
    process::{Command, Stdio},
    sync::atomic::AtomicBool,
    thread,
};

use nix::unistd::{Pid, getsid};
use spine_core::{Context, Error, Result};

use crate::{Home, Host, host::own_program};

/// The first argument that makes the `spine` program one of these. Then come its subject and its home.
pub const RUNNER: &str = "__runner";
pub const COURIER: &str = "__courier";

/// The held `lock` becomes the new process's standard input, so it is never free in between.
pub(crate) fn spawn(host: &Host, role: &str, subject: &str, lock: File) -> Result<()> {
    let (home, mut command) = (&host.home, Command::new(own_program()));
    if host.timeline.shared().is_none() {
        command.env_remove(spine_timeline::DATABASE_URL);
    }
    command.args([role, subject]).args([&home.config_file, &home.data, &home.cache]).current_dir(&home.data);
    let mut child = command
        .stdin(lock)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .context("cannot start a background process")?;
    // Until it has its own session, a signal to this process's group would reach it too.
    let pid = Pid::from_raw(child.id().cast_signed());
    while getsid(Some(pid)).is_ok_and(|session| session != pid) && matches!(child.try_wait(), Ok(None)) {
        thread::sleep(std::time::Duration::from_millis(1));
    }
    thread::spawn(move || child.wait());
    Ok(())
}

/// The body of a background process. `open` reads the configuration.
pub fn main(args: &[OsString], open: fn(Home) -> Result<Host>, interrupted: &AtomicBool) -> Result<()> {
    rustix::process::setsid().ok();
    let [role, subject, config_file, data, cache] = args else {
        return Err(Error::new("this command is for Spine's own use"));
    };
    let host = open(Home { config_file: config_file.into(), data: data.into(), cache: cache.into() })?;
    let subject = subject.to_string_lossy();
    if role == RUNNER {
        host.adopt(subject.parse()?)?.run(interrupted)
    } else {
        host.deliver(&subject, interrupted)
    }
}
