//! What keeps a sandboxed agent out of Spine's own files. The timeline is a command channel, so reading or
//! writing it would let an agent approve its own requests.

use std::path::PathBuf;

use spine_core::{Sandbox, text::last_line};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProtectedPaths {
    /// Neither readable nor writable.
    pub hidden: Vec<PathBuf>,
    pub read_only: Vec<PathBuf>,
    /// Writable folders above those. Each is mounted on itself, so it cannot be renamed to carry them out
    /// from under their cover.
    pub pinned: Vec<PathBuf>,
    /// A hidden file that is not empty, for a probe to try.
    pub canary: PathBuf,
}

impl ProtectedPaths {
    /// A shell command that says what a sandbox really allows.
    pub fn probe(&self) -> Vec<String> {
        let script =
            r#"echo ran; test -w . && echo writes; test -s "$1" && test -r "$1" && echo sees; exit 0"#;
        ["/bin/sh", "-c", script, "probe", &self.canary.to_string_lossy()].map(str::to_owned).to_vec()
    }

    /// What is wrong with a sandbox in which [`Self::probe`] printed this.
    pub fn fault(sandbox: Sandbox, stdout: &str, stderr: &str) -> Option<String> {
        use Sandbox::{FullAccess, ReadOnly, WorkspaceWrite};
        let says = |word: &str| stdout.lines().any(|line| line == word);
        match sandbox {
            _ if !says("ran") => Some(format!("no command can run: {}", last_line(stderr))),
            FullAccess => None,
            _ if says("sees") => Some("a sandboxed command can read Spine's timeline".to_owned()),
            ReadOnly if says("writes") => {
                Some("a command can write to the folder under read-only".to_owned())
            }
            WorkspaceWrite if !says("writes") => Some("a command cannot write to the folder".to_owned()),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Launch;

    #[test]
    fn the_probe_notices_that_nothing_confines_it() {
        let folder = tempfile::tempdir().unwrap();
        let protected = ProtectedPaths { canary: folder.path().join("canary"), ..ProtectedPaths::default() };
        let fault = |sandbox| {
            let probe = protected.probe();
            let ran = Launch::new(&probe[0], &probe[1..]).in_folder(folder.path()).run().unwrap();
            ProtectedPaths::fault(sandbox, &ran.stdout, &ran.stderr)
        };
        assert!(fault(Sandbox::ReadOnly).unwrap().contains("can write"));
        std::fs::write(&protected.canary, "x").unwrap();
        assert!(fault(Sandbox::WorkspaceWrite).unwrap().contains("can read"));
        assert_eq!(fault(Sandbox::FullAccess), None);
    }
}
