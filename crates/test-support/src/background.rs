//! Spine's background processes in a rig, and cycles on the mock agent that keep them busy.

use rustix::process::{Pid, Signal, kill_process};

use crate::{Rig, eventually};

impl Rig {
    /// A script that makes the file `NAME.held` beside the repository, and then waits for `NAME.go`.
    pub fn holding(&self, name: &str) -> String {
        format!("touch {0}.held; until [ -e {0}.go ]; do sleep 0.02; done", self.text_path(name))
    }

    /// Starts a mock cycle that runs until [`Self::release`].
    pub fn hold(&self, name: &str, options: &[&str]) -> String {
        let id = self.detach(&self.holding(name), options);
        self.await_file(&format!("{name}.held"));
        id
    }

    pub fn release(&self, name: &str) {
        self.write(&format!("{name}.go"), "");
    }

    /// This rig's processes whose command lines have these words, such as `__runner ID`.
    pub fn pids(&self, words: &str) -> Vec<Pid> {
        self.processes().into_iter().filter(|(_, line)| line.contains(words)).map(|(pid, _)| pid).collect()
    }

    /// Signals those processes, once there is one, and waits for their end.
    pub fn kill(&self, words: &str, signal: Signal) {
        let mut pids = Vec::new();
        eventually(words, || {
            pids = self.pids(words);
            !pids.is_empty()
        });
        for pid in &pids {
            kill_process(*pid, signal).ok();
        }
        eventually("their end", || !self.pids(words).iter().any(|pid| pids.contains(pid)));
    }
}
