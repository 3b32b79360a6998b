//! Stops everything below this process, and nothing else.

use std::{
    thread,
    time::{Duration, Instant},
};

pub use platform::{adopt_orphans, follow_parent, is_exiting};
use rustix::process::{Pid, Signal, WaitOptions, wait};

const GRACE: Duration = Duration::from_secs(2);
const FORCE: Duration = Duration::from_secs(3);

/// For a keeper. Returns the processes that even force did not end, such as another user's.
pub fn stop(child: Pid) -> Vec<Pid> {
    sweep(|| platform::is_empty(child, reap_all()), |signals| platform::signal_all(child, signals))
}

/// For a runner whose keeper was killed. Spine's own background processes are spared.
pub fn stop_orphans() -> Vec<Pid> {
    sweep(|| reap_all() || platform::signal_orphans(&[]).is_empty(), platform::signal_orphans)
}

/// Asks, then forces.
fn sweep(is_empty: impl Fn() -> bool, signal: impl Fn(&[Signal]) -> Vec<Pid>) -> Vec<Pid> {
    let started = Instant::now();
    let mut asked = false;
    while !is_empty() {
        let elapsed = started.elapsed();
        if !std::mem::replace(&mut asked, true) {
            // A stopped process handles no signal until it is continued.
            signal(&[Signal::TERM, Signal::CONT]);
        } else if elapsed > GRACE {
            // Again on every round, for whatever was forked in between.
            let left = signal(&[Signal::KILL]);
            if elapsed > GRACE + FORCE {
                return left;
            }
        }
        thread::sleep(Duration::from_millis(3));
    }
    Vec::new()
}

/// True if no child is left.
fn reap_all() -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) => return false,
            Err(cause) => return cause == rustix::io::Errno::CHILD,
        }
    }
}

#[cfg(target_os = "linux")]
mod platform {
    use std::{collections::HashMap, fs, io};

    use rustix::process::{self, Pid, PidfdFlags, Signal};

    use crate::background::Role;

    pub fn adopt_orphans() -> io::Result<()> {
        Ok(process::set_child_subreaper(Some(process::getpid()))?)
    }

    pub fn follow_parent() -> io::Result<()> {
        Ok(process::set_parent_process_death_signal(Some(Signal::TERM))?)
    }

    /// A killed process closes its pipes, and sends the signal above, a moment before its children are given a new parent.
    pub fn is_exiting(pid: Pid) -> bool {
        std::fs::read_link(format!("/proc/{pid}/exe"))
            .is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound)
    }

    /// A subreaper with no children has no descendants.
    pub fn is_empty(_child: Pid, childless: bool) -> bool {
        childless
    }

    pub fn signal_all(_child: Pid, signals: &[Signal]) -> Vec<Pid> {
        signal_descendants(signals, |_| false)
    }

    pub fn signal_orphans(signals: &[Signal]) -> Vec<Pid> {
        signal_descendants(signals, |pid| {
            let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            line.split('\0').nth(1).is_some_and(|word| Role::WORDS.contains(&word))
        })
    }

    fn signal_descendants(signals: &[Signal], spared: fn(Pid) -> bool) -> Vec<Pid> {
        let mut children: HashMap<Pid, Vec<(Pid, u64)>> = HashMap::new();
        let names = fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.file_name());
        for pid in names.filter_map(|name| Pid::from_raw(name.to_str()?.parse().ok()?)) {
            if let Some((parent, born)) = parent_and_birth(pid) {
                children.entry(parent).or_default().push((pid, born));
            }
        }
        let (mut found, mut queue) = (Vec::new(), children.remove(&process::getpid()).unwrap_or_default());
        queue.retain(|(pid, _)| !spared(*pid));
        while let Some((pid, born)) = queue.pop() {
            queue.extend(children.remove(&pid).unwrap_or_default());
            // The descriptor is opened first and the birth checked after, so an id that a stranger has since
            // been given is never signalled.
            let handle = process::pidfd_open(pid, PidfdFlags::empty());
            if parent_and_birth(pid).is_some_and(|(_, birth)| birth == born) {
                for &signal in signals {
                    match &handle {
                        Ok(handle) => process::pidfd_send_signal(handle, signal).ok(),
                        Err(_) => process::kill_process(pid, signal).ok(),
                    };
                }
                found.push(pid);
            }
        }
        found
    }

    fn parent_and_birth(pid: Pid) -> Option<(Pid, u64)> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The name before these fields is the process's own choice, and may hold anything.
        let mut fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?.split_whitespace();
        Some((Pid::from_raw(fields.nth(1)?.parse().ok()?)?, fields.nth(17)?.parse().ok()?))
    }
}

/// Without subreapers, the tree is the command's process group.
#[cfg(not(target_os = "linux"))]
mod platform {
    use std::{io, thread, time::Duration};

    use rustix::process::{self, Pid, Signal};

    pub fn adopt_orphans() -> io::Result<()> {
        Ok(())
    }

    pub fn is_exiting(_pid: Pid) -> bool {
        false
    }

    pub fn signal_orphans(_signals: &[Signal]) -> Vec<Pid> {
        Vec::new()
    }

    pub fn follow_parent() -> io::Result<()> {
        let parent = process::getppid();
        let follow = move || {
            while process::getppid() == parent {
                thread::sleep(Duration::from_millis(100));
            }
            process::kill_process(process::getpid(), Signal::TERM)
        };
        thread::Builder::new().spawn(follow).map(drop)
    }

    pub fn is_empty(child: Pid, childless: bool) -> bool {
        childless && process::test_kill_process_group(child).is_err()
    }

    pub fn signal_all(child: Pid, signals: &[Signal]) -> Vec<Pid> {
        let reached = signals.iter().filter(|signal| process::kill_process_group(child, **signal).is_ok());
        reached.map(|_| child).collect()
    }
}
