//! What goes wrong.

use std::{
    fs,
    io::Write,
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Signal, kill_process};
use spine_test_support::{Rig, corpus::Dice, served::Served, spine_program};

use crate::load::Load;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    KillRunner,
    KillServer,
    KillImporter,
    FillDisk,
    LockTimeline,
    KillKeeper,
    LockDerived,
    KillJob,
}

impl Fault {
    pub const ALL: [Self; 8] = [
        Self::KillRunner,
        Self::KillServer,
        Self::KillImporter,
        Self::FillDisk,
        Self::LockTimeline,
        Self::KillKeeper,
        Self::LockDerived,
        Self::KillJob,
    ];

    /// Returns once it is over, with what it hit.
    pub fn strike(self, rig: &Rig, served: &mut Served, load: &mut Load, dice: &mut Dice) -> String {
        // Now and then a lock outlasts the 30 seconds that a writer waits.
        let outlasts = self == Self::LockTimeline && load.round > Self::ALL.len() && dice.below(12) == 0;
        let lasting = Duration::from_millis(if outlasts { 33_000 } else { 200 + dice.below(1500) as u64 });
        let lock = |name: &str| {
            let database = rusqlite::Connection::open(rig.path(name)).unwrap();
            database.busy_timeout(Duration::from_secs(60)).unwrap();
            database.execute_batch("BEGIN EXCLUSIVE").unwrap();
            thread::sleep(lasting);
        };
        match self {
            Self::KillRunner => return kill_one(rig, &["run", "__runner"], dice),
            Self::KillJob => return kill_one(rig, &["__job", "__dispatcher"], dice),
            Self::KillKeeper => return kill_one(rig, &["__keeper"], dice),
            Self::KillServer => {
                let server = served.running.0.as_mut().unwrap();
                server.kill().and_then(|()| server.wait()).unwrap();
                return "killed".to_owned();
            }
            Self::KillImporter => return load.kill_importer(rig, dice),
            Self::LockTimeline => lock("spine/timeline.db"),
            Self::LockDerived => lock("spine/derived.db"),
            Self::FillDisk => {
                // Shrinking it is instant, and the filler takes the last few pages.
                let disk = rustix::fs::statvfs(rig.path("spine")).unwrap();
                let used = (disk.f_blocks - disk.f_bfree) * disk.f_frsize;
                rig.sh(&format!("mount -o remount,size={} ../spine", used + (16 << 20)));
                let mut filler = fs::File::create(rig.path("spine/filler")).unwrap();
                while filler.write_all(&[1; 4096]).is_ok() {}
                thread::sleep(lasting);
                drop(filler);
                rig.sh("rm ../spine/filler && mount -o remount,size=512m ../spine");
            }
        }
        format!("for {lasting:?}")
    }
}

/// `kill -9` for one of the processes whose first argument is among `roles`. Some come and go, so it waits a little for one.
fn kill_one(rig: &Rig, roles: &[&str], dice: &mut Dice) -> String {
    let (started, mut found) = (Instant::now(), Vec::new());
    while found.is_empty() && started.elapsed() < Duration::from_secs(2) {
        thread::sleep(Duration::from_millis(5));
        found = rig.processes();
        found.retain(|(_, line)| {
            roles.iter().any(|role| line.starts_with(&format!("{} {role} ", spine_program())))
        });
    }
    let killed = found
        .get(dice.below(found.len().max(1)))
        .is_some_and(|(pid, _)| kill_process(*pid, Signal::KILL).is_ok());
    if killed { "killed" } else { "too late" }.to_owned()
}
