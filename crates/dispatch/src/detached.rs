//! Starts Spine's background processes for this home.

use std::{ffi::OsString, fs, process::Stdio};

use spine_core::Result;
use spine_process::{
    Environment,
    background::{Background, Role},
};
use spine_runner::{Home, RunFolder};

use crate::queue;

/// In a run folder, once there has been a try at starting its runner.
const TRIED_FILE: &str = "runner.tried";

/// Its arguments are its subject, and then its home.
pub fn background<'a>(
    home: &'a Home,
    role: Role,
    subject: &str,
    environment: &'a Environment,
) -> Background<'a> {
    let args = [OsString::from(subject)].into_iter().chain(home.arguments().map(Into::into)).collect();
    Background { role, args, cwd: &home.data, environment, stdin: Stdio::null(), stdout: Stdio::null() }
}

/// For a cycle that has its turn and its task. If this fails, recovery finds the folder, and tries again.
pub(crate) fn start_runner(home: &Home, folder: RunFolder) {
    let (id, tried) = (folder.id, folder.path.join(TRIED_FILE));
    let start = || -> Result<()> {
        let environment = queue::read_task(&folder.task_file())?.environment;
        let runner = background(home, Role::Runner, &id.to_string(), &environment);
        Background { stdin: folder.into_lock().into(), ..runner }.spawn().map(drop)
    };
    if let Err(error) = start() {
        tracing::error!(cycle = %id, "its runner could not be started: {}", error.sentences());
    }
    // Afterwards, so that a dispatcher which is killed just before does not count against the cycle.
    fs::write(tried, "").ok();
}

pub(crate) fn runner_was_tried(folder: &RunFolder) -> bool {
    folder.path.join(TRIED_FILE).exists()
}
