//! Tells a sandbox denial from an ordinary failure, by the text of a tool's output.
//!
//! This is the only place where text decides anything. Agents send no typed signal when their sandbox stops
//! a command. The phrases are those of an English or C locale.

use spine_core::{Settings, kinds::ToolStatus};

use crate::ProtectedPaths;

const NO_WRITE: &str = "read-only file system";
/// As Python, Node and Rust word it.
const NO_WRITE_WITH_CODE: &[&str] = &[
    "[errno 30] read-only file system",
    "erofs: read-only file system",
    "read-only file system (os error 30)",
];
const NO_NETWORK: &[&str] = &[
    "could not resolve host",
    "couldn't connect to server",
    "temporary failure in name resolution",
    "network is unreachable",
    "eai_again",
];

/// The default one matches nothing, as under full access.
#[derive(Clone, Debug, Default)]
pub struct Matcher {
    confined: bool,
    offline: bool,
    hidden: Vec<String>,
}

impl Matcher {
    pub fn new(settings: &Settings, protected: &ProtectedPaths) -> Self {
        let hidden = protected.hidden.iter().map(|path| path.to_string_lossy().to_lowercase()).collect();
        Self { confined: settings.sandbox.confines(), offline: !settings.network, hidden }
    }

    pub fn status(&self, failed: bool, output: &str) -> ToolStatus {
        if self.confined && output.lines().any(|line| self.denies(failed, line.to_lowercase().trim_end())) {
            ToolStatus::Denied
        } else if failed {
            ToolStatus::Failed
        } else {
            ToolStatus::Ok
        }
    }

    fn denies(&self, failed: bool, line: &str) -> bool {
        // `touch a; echo done` exits 0. There only the exact form of a system error counts, so that reading a
        // file which mentions one is no denial.
        let has =
            |error: &str| if failed { line.contains(error) } else { line.ends_with(&format!(": {error}")) };
        has(NO_WRITE)
            || NO_WRITE_WITH_CODE.iter().any(|phrase| line.contains(phrase))
            || (failed && line.contains("operation not permitted"))
            || (has("permission denied") && self.hidden.iter().any(|path| line.contains(path)))
            || (failed && self.offline && NO_NETWORK.iter().any(|phrase| line.contains(phrase)))
    }
}

#[cfg(test)]
mod tests {
    use ToolStatus::{Denied, Failed, Ok};

    use super::*;

    #[test]
    fn denials_are_told_from_failures() {
        let matcher = Matcher { confined: true, offline: true, hidden: vec!["/srv/spine".into()] };
        let cases = [
            (true, "/bin/bash: line 1: a.txt: Read-only file system", Denied),
            (false, "touch: cannot touch 'a': Read-only file system\ndone", Denied),
            (true, "OSError: [Errno 30] Read-only file system: 'a'", Denied),
            (false, "OSError: [Errno 30] Read-only file system: 'a'", Denied),
            (true, "cat: /srv/spine/timeline.db: Permission denied", Denied),
            (true, "curl: (6) Could not resolve host: example.com", Denied),
            (true, "bash: ./build.sh: Permission denied", Failed),
            (true, "cat: nofile: No such file or directory", Failed),
            (false, "src/a.rs:3: // EROFS means Read-only file system here", Ok),
        ];
        for (failed, output, expected) in cases {
            assert_eq!(matcher.status(failed, output), expected, "{output}");
            assert_ne!(Matcher::default().status(failed, output), Denied);
        }
    }
}
